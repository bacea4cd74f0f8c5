#include "shardgrad/io/schema/profile.h"

#include <cmath>
#include <set>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/kinds/kind.h"

namespace shardgrad::detail {
namespace {

constexpr Index kMostProfiledCells = Index{1} << 20;
constexpr std::size_t kMostExampleBytes = 100;

// A profile stays under about 200 kB, unless there are hundreds of columns.
std::size_t ids_per_column(std::size_t columns) {
  return std::clamp<std::size_t>(16384 / std::max<std::size_t>(columns, 1), 32, 2048);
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
  profile.length = sample.mean_length();
  if (!sample.numbers.empty()) {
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
  // Pairs of one id's sightings that lie in different halves of the rows: if it came at any time, and in
  // fact.
  double expected = 0, found = 0;
  for (const ColumnSample::Id& id : sample.ids) {
    profile.id_shapes |= shape_of(id.text);
    expected += static_cast<double>(id.count() - 1) / 4;
    found += static_cast<double>(id.early * (id.count() - id.early)) / static_cast<double>(id.count());
  }
  profile.is_constant =
      sample.ids.size() == 1 || (sample.ids.empty() && std::ssize(sample.numbers) == sample.rows &&
                                 sample.rows > 0 && sample.numbers.front() == sample.numbers.back());
  profile.moves_on = sample.rises || (expected >= 10 && found < 0.6 * expected);
  return profile;
}

// Whether nearly all of the later half lie above most of the earlier one.
bool rises(const std::vector<float>& numbers) {
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  std::vector<float> earlier(numbers.begin(), middle), later(middle, numbers.end());
  if (earlier.size() < 10) return false;
  std::ranges::sort(earlier);
  std::ranges::sort(later);
  return quantile_of(later, 0.25) > quantile_of(earlier, 0.75);
}

}  // namespace

std::uint64_t shape_of(std::string_view id) {
  // Which kinds of character it has. Among digits, hexadecimal letters count as such.
  std::set<char> kinds;
  const char last_hex = std::ranges::any_of(id, is_digit) ? 'f' : 0;
  for (const char c : id) {
    const bool is_small = c >= 'a' && c <= 'z', is_capital = c >= 'A' && c <= 'Z';
    kinds.insert(is_digit(c) || (c >= 'a' && c <= last_hex) ? '0' : is_small ? 'z' : is_capital ? 'Z' : c);
  }
  return std::uint64_t{1} << hash_text(std::string(kinds.begin(), kinds.end())) % 64;
}

void ColumnSample::add_filled(std::string_view cell) {
  if (filled++ == 0) example = cell.substr(0, kMostExampleBytes);
}

void ColumnSample::add_id(std::string_view token) {
  const auto hash = static_cast<std::uint32_t>(hash_text(token));
  const std::uint32_t number = hashes.add(hash);
  if (number == ids.size())
    ids.push_back({.hash = hash, .text = std::string(token.substr(0, kMostExampleBytes))});
  ++ids[number].counts.at(half);
  ids[number].early += is_early ? 1 : 0;
  ++ids_seen;
}

float quantile_of(const std::vector<float>& sorted, double share) {
  return sorted[static_cast<std::size_t>(share * static_cast<double>(sorted.size()))];
}

DataSample::DataSample(const RowSample& rows, const DataSchema& schema, Index most_rows,
                       double negative_weight) {
  most_rows = std::clamp(kMostProfiledCells / std::ssize(schema.columns), 2 * kSampleRunRows, most_rows);
  std::vector<ColumnSample*> by_column;
  for (const Column& column : schema.columns) {
    const std::optional<Index> ids =
        column.is_feature() ? kind_of(column.role)->profiled_ids(column) : std::nullopt;
    by_column.push_back(ids ? &columns[lower(column.name)] : nullptr);
    if (ids) by_column.back()->hashes.reset(*ids * std::min(most_rows, rows.source().size()));
  }
  const TargetSpec& target = schema.targets.front();
  const int label_column = schema.find(target.column);
  std::vector<float> labels;
  int half = 0;
  const ColumnReader reader(rows.source(), schema, Labels::optional);
  const ColumnReader::Visitor visit = [&](int c, const Cell& cell) {
    if (ColumnSample* sample = by_column[c]) {
      ++sample->rows;
      sample->half = half;
      sample->is_early = 2 * sample->rows <= std::min(most_rows, rows.source().size());
      kind_of(schema.columns[c].role)->profile(schema.columns[c], cell, *sample);
    }
    if (c != label_column) return;
    NumberText buffer;
    if (const std::optional<float> value = target.parse(spelled(cell, buffer), cell.decimal_comma))
      labels.push_back(*value);
  };
  const auto add_run = [&](std::span<const Row> run) {
    reader.read(run, visit);
    half = 1 - half;
  };
  rows.for_each_run(add_run, most_rows);
  for (auto& [name, column] : columns) {
    column.rises = rises(column.numbers);
    std::ranges::sort(column.numbers);
  }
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
    column.id_shapes |= before->second.id_shapes;
    const std::set<std::uint32_t> held(column.common_ids.begin(), column.common_ids.end());
    for (const std::uint32_t hash : before->second.common_ids) {
      if (column.common_ids.size() < ids_per_column(columns.size()) && !held.contains(hash))
        column.common_ids.push_back(hash);
    }
  }
}

}  // namespace shardgrad::detail
