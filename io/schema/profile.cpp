#include "shardgrad/io/schema/profile.h"

#include <cmath>
#include <set>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/schema/binding.h"

namespace shardgrad::detail {
namespace {

constexpr Index kMostProfiledCells = Index{1} << 20;
constexpr Index kMostIdsOfAList = 16;

// A profile stays under about 200 kB, unless there are hundreds of columns.
std::size_t ids_per_column(std::size_t columns) {
  return std::clamp<std::size_t>(16384 / std::max<std::size_t>(columns, 1), 32, 2048);
}

void add_id(std::string_view token, int half, ColumnSample& sample) {
  const auto hash = static_cast<std::uint32_t>(hash_text(token));
  const std::uint32_t number = sample.hashes.add(hash);
  if (number == sample.ids.size())
    sample.ids.push_back({.hash = hash, .text = std::string(token.substr(0, 100))});
  ++sample.ids[number].counts.at(half);
  ++sample.ids_seen;
}

void add_cell(const Column& column, const Cell& cell, int half, ColumnSample& sample) {
  ++sample.rows;
  NumberText room, other_room;
  std::string_view text = spelled(cell, room);
  if (column.role == Role::list) {
    Index length = 0;
    for_each_list_id(cell, column.list_separator, column.spelling, [&](std::string_view id) {
      if (length++ < kMostIdsOfAList) add_id(id, half, sample);
    });
    if (length == 0) return;
    sample.numbers.push_back(static_cast<float>(length));
  } else {
    if (column.is_numeric() && is_missing(text)) return;
    if (column.is_numeric()) {
      const double number =
          parse_number(text, cell.decimal_comma).value_or(parse_boolean(text, false).value_or(0));
      if (number != 0) sample.numbers.push_back(static_cast<float>(number));
      if (column.spelling == Spelling::boolean) text = number == 0 ? "0" : "1";
    }
    if (column.role != Role::numeric)
      text = plain_id(text, column.id_spelling(), cell.decimal_comma, other_room);
    if (text.empty()) return;
    if (column.role != Role::numeric) add_id(text, half, sample);
  }
  if (sample.filled++ == 0) sample.example = text.substr(0, 100);
}

LabelSample summary_of(const std::vector<float>& labels, double negative_weight) {
  double weights = 0, sum = 0, squares = 0;
  for (const float label : labels) {
    weights += label == 0 ? negative_weight : 1;
    sum += label;
  }
  if (labels.empty()) return {};
  const double mean = sum / weights;
  for (const float label : labels) squares += (label - mean) * (label - mean);
  return {std::ssize(labels), mean, std::sqrt(squares / static_cast<double>(labels.size()))};
}

template <class Count>
std::vector<std::uint32_t> commonest(const ColumnSample& sample, std::size_t most, Count count_of) {
  std::vector<std::pair<Index, std::uint32_t>> ranked;
  for (const ColumnSample::Id& id : sample.ids) {
    if (count_of(id) > 0) ranked.emplace_back(-count_of(id), id.hash);
  }
  const auto end = ranked.begin() + static_cast<Index>(std::min(most, ranked.size()));
  std::ranges::nth_element(ranked, end);
  ranked.erase(end, ranked.end());
  std::ranges::sort(ranked);

  std::vector<std::uint32_t> hashes;
  hashes.reserve(ranked.size());
  for (const auto& [count, hash] : ranked) hashes.push_back(hash);
  return hashes;
}

ColumnProfile profile_of(const ColumnSample& sample, Role role, std::size_t most_ids) {
  ColumnProfile profile{.role = role, .rows = sample.rows, .filled = share_of(sample.filled, sample.rows)};
  if (role == Role::list && sample.filled > 0) {
    for (const float length : sample.numbers) profile.length += length / static_cast<double>(sample.filled);
  } else if (!sample.numbers.empty()) {
    profile.nonzero = share_of(std::ssize(sample.numbers), sample.rows);
    for (const double share : {0.05, 0.25, 0.5, 0.75, 0.95})
      profile.quantiles.push_back(quantile_of(sample.numbers, share));
  }
  profile.common_ids = commonest(sample, most_ids, [](const ColumnSample::Id& id) { return id.count(); });
  // Each half of the runs is judged by the other's ids, since a row always knows its own and often its
  // neighbours'.
  Index known = 0;
  for (const int half : {0, 1}) {
    for (const std::uint32_t hash :
         commonest(sample, most_ids, [&](const ColumnSample::Id& id) { return id.counts.at(half); }))
      known += sample.ids[sample.hashes.find(hash)].counts.at(1 - half);
  }
  profile.common_share = share_of(known, sample.ids_seen + 1);
  return profile;
}

}  // namespace

float quantile_of(const std::vector<float>& sorted, double share) {
  return sorted[static_cast<std::size_t>(share * static_cast<double>(sorted.size()))];
}

DataSample::DataSample(const Source& data, const DataSchema& schema, Index most_rows,
                       double negative_weight) {
  const Index runs = std::max<Index>(
      2, std::min(most_rows, kMostProfiledCells / std::ssize(schema.columns)) / kSampleRunRows);
  std::vector<ColumnSample*> by_column;
  for (const Column& column : schema.columns) {
    const bool is_feature =
        column.is_numeric() || column.role == Role::categorical || column.role == Role::list;
    by_column.push_back(is_feature ? &columns[lower(column.name)] : nullptr);
    if (is_feature && column.role != Role::numeric)
      by_column.back()->hashes.reset(std::min(runs * kSampleRunRows, data.size()) *
                                     (column.role == Role::list ? kMostIdsOfAList : 1));
  }
  const TargetSpec& target = schema.targets.front();
  const int label_column = schema.find(target.column);
  std::vector<float> labels;
  int half = 0;
  const ColumnReader reader(data, schema, Labels::optional);
  const ColumnReader::Visitor visit = [&](int c, const Cell& cell) {
    if (by_column[c] != nullptr) add_cell(schema.columns[c], cell, half, *by_column[c]);
    if (c != label_column) return;
    NumberText room;
    if (const std::optional<float> value = target.parse(spelled(cell, room), cell.decimal_comma))
      labels.push_back(*value);
  };
  sample_rows(data, kSampleRunRows, runs, [&](std::span<const Row> run) {
    for (const Row& row : run) reader.read(row, visit);
    half = 1 - half;
  });
  for (auto& [name, column] : columns) std::ranges::sort(column.numbers);
  label = summary_of(labels, negative_weight);
}

DataProfile DataProfile::of(const DataSample& sample, const DataSchema& schema) {
  DataProfile profile{.label = sample.label};
  for (const Column& column : schema.columns) {
    if (const auto found = sample.columns.find(lower(column.name)); found != sample.columns.end())
      profile.columns[found->first] =
          profile_of(found->second, column.role, ids_per_column(sample.columns.size()));
  }
  return profile;
}

void DataProfile::add_ids_of(const DataProfile& earlier) {
  for (auto& [name, column] : columns) {
    const auto before = earlier.columns.find(name);
    if (before == earlier.columns.end()) continue;
    const std::set<std::uint32_t> held(column.common_ids.begin(), column.common_ids.end());
    for (const std::uint32_t hash : before->second.common_ids) {
      if (column.common_ids.size() < ids_per_column(columns.size()) && !held.contains(hash))
        column.common_ids.push_back(hash);
    }
  }
}

}  // namespace shardgrad::detail
