#include "shardgrad/apps/ctr/checks/leaks.h"

#include <bit>
#include <set>
#include <unordered_map>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {
namespace {

constexpr Index kFewestRowsForLeaks = 200, kRowsForLeaks = 2048;
// A few rare labels can match a rare id by chance.
constexpr Index kFewestOfEachKind = 10;

struct LabelSum {
  double sum = 0, count = 0;

  void add(double label) { *this = {sum + label, count + 1}; }
  double mean() const { return sum / count; }
};

// A value that one row has, in one of a column's inputs.
struct Sighting {
  Index value;
  float label;
  int half;  // rows of one run stay together, since neighbours in a sorted file share both ids and labels
};

// The share of the label's variance that goes when each row is given the mean of its value in the other half.
double explained_variance(const std::vector<Sighting>& rows, double mean_label) {
  std::array<std::unordered_map<Index, LabelSum>, 2> halves;
  for (const Sighting& row : rows) halves[row.half][row.value].add(row.label);
  double error = 0, variance = 0;
  for (const Sighting& row : rows) {
    const auto other = halves[1 - row.half].find(row.value);
    error +=
        std::pow(row.label - (other == halves[1 - row.half].end() ? mean_label : other->second.mean()), 2);
    variance += std::pow(row.label - mean_label, 2);
  }
  return 1 - error / variance;
}

// Holds the columns against a binary label, of which the rarer class counts as 1.
struct ClassEvidence {
  LabelSum all;

  // Whether these rows are nearly all of that class, beyond chance, and hold at least that share of it.
  bool is_telling(const LabelSum& some, double least_share, double purity) const {
    constexpr double kLogChance = -25;
    return some.sum >= std::max<double>(kFewestOfEachKind, least_share * all.sum) && some.mean() >= purity &&
           some.sum * std::log(all.mean()) < kLogChance;
  }

  // The share of that class that one value tells, or else having any but the usual one, as an order's number
  // or amount does. 0 if there is neither.
  double share_told(const std::vector<Sighting>& sightings, bool is_one_a_row) const {
    std::unordered_map<Index, LabelSum> by_value;
    for (const Sighting& each : sightings) by_value[each.value].add(each.label);
    double told = 0;
    for (const auto& [value, some] : by_value) {
      const LabelSum others{all.sum - some.sum, all.count - some.count};
      if (is_telling(some, 0.5, 0.98)) told = std::max(told, some.sum);
      if (is_one_a_row && is_telling(others, 0.05, 0.998)) told = std::max(told, others.sum);
    }
    return told / all.sum;
  }
};

// Takes more rows for a rare label.
std::vector<Examples> runs_with_both_classes(const RowSample& sample, const DataSchema& schema) {
  constexpr Index kMostCells = Index{1} << 22, kEnoughOfEachClass = 40;
  const Encoder encoder(schema, sample.source());
  const Index most_rows = std::min(sample.source().size(), kMostCells / std::ssize(schema.columns));
  std::vector<Examples> runs;
  for (Index rows = kRowsForLeaks;; rows *= 8) {
    runs.clear();
    std::array<Index, 2> by_class{};
    sample.for_each_run(
        [&](std::span<const Row> run) {
          for (const float label : runs.emplace_back(encoder.encode(run)).targets[0].span<float>())
            ++by_class[label > 0 ? 1 : 0];
        },
        std::min(rows, std::max(most_rows + kSampleRunRows, kFewestRowsForLeaks + kSampleRunRows)));
    if (schema.targets[0].task != Task::binary || std::ranges::min(by_class) >= kEnoughOfEachClass ||
        rows >= most_rows)
      return runs;
  }
}

// A column's inputs that have one value a row, and the entries of its list.
struct ColumnSightings {
  std::vector<std::vector<Sighting>> inputs;
  std::vector<Sighting> entries;
};

// Keeps of each number only whether it is among the `count` lowest or highest, since a bucket may straddle
// the line between the classes.
std::vector<Sighting> by_extremes(std::vector<Sighting> numbers, Index count) {
  const auto number = [](const Sighting& each) { return std::bit_cast<float>(static_cast<int>(each.value)); };
  std::ranges::stable_sort(numbers, {}, number);
  const float low = number(numbers[count - 1]), high = number(numbers[numbers.size() - count]);
  for (Sighting& each : numbers) each.value = number(each) <= low ? -1 : number(each) >= high ? 1 : 0;
  return numbers;
}

ColumnSightings sightings_of(const Inputs::Slots& slots, const std::vector<Examples>& runs, bool flips_labels,
                             Index rarer_rows) {
  ColumnSightings found{.inputs = std::vector<std::vector<Sighting>>(5)};
  for (std::size_t r = 0; r < runs.size(); ++r) {
    const Examples& run = runs[r];
    for (Index row = 0; row < run.size; ++row) {
      const float given = run.targets[0].data<float>()[row], label = flips_labels ? 1 - given : given;
      const auto seen = [&](Index value) { return Sighting{value, label, static_cast<int>(r % 2)}; };
      const Index* keys = run.keys.data<Index>() + row * run.keys.shape()[1];
      if (slots.id >= 0) found.inputs[0].push_back(seen(keys[slots.id]));
      if (slots.calendar_count > 0) found.inputs[0].push_back(seen(keys[slots.calendar]));
      if (slots.bucket >= 0) found.inputs[1].push_back(seen(keys[slots.bucket]));
      if (slots.dense >= 0)
        found.inputs[2].push_back(
            seen(std::bit_cast<int>(run.dense.data<float>()[row * run.dense.shape()[1] + slots.dense])));
      if (slots.list < 0) continue;
      const Index bag = row * (run.lists.bags() / run.size) + slots.list;
      const Index* ids = run.lists.ids.data<Index>();
      std::uint64_t whole = 0;
      for (const Index id : std::set(ids + run.lists.splits[bag], ids + run.lists.splits[bag + 1])) {
        found.entries.push_back(seen(id));
        whole += id;
      }
      found.inputs[3].push_back(seen(static_cast<Index>(whole)));
      found.inputs[4].push_back(seen(run.lists.splits[bag + 1] - run.lists.splits[bag]));
    }
  }
  if (slots.dense >= 0 && rarer_rows > 0) found.inputs.push_back(by_extremes(found.inputs[2], rarer_rows));
  std::erase_if(found.inputs, [](const auto& input) { return input.empty(); });
  return found;
}

}  // namespace

void warn_of_label_leaks(const RowSample& sample, const DataSchema& schema) {
  constexpr double kLeakingShare = 0.9;
  const std::vector<Examples> runs = runs_with_both_classes(sample, schema);
  std::vector<float> labels;
  for (const Examples& run : runs)
    std::ranges::copy(run.targets[0].span<float>(), std::back_inserter(labels));
  if (std::ssize(labels) < kFewestRowsForLeaks) return;
  std::ranges::sort(labels);
  if (labels[kFewestOfEachKind - 1] == labels[labels.size() - kFewestOfEachKind]) return;
  const bool is_binary = schema.targets[0].task == Task::binary,
             flips = is_binary && labels[labels.size() / 2] > 0;
  ClassEvidence evidence;
  for (const float label : labels) evidence.all.add(flips ? 1 - label : label);

  const Inputs inputs(schema);
  std::vector<std::array<double, 2>> shares(schema.columns.size());
  parallel_for(std::ssize(shares), [&](Index c) {
    const ColumnSightings seen =
        sightings_of(inputs.slots[c], runs, flips, is_binary ? std::llround(evidence.all.sum) : 0);
    double explained = 0, told = is_binary ? evidence.share_told(seen.entries, false) : 0;
    for (const std::vector<Sighting>& input : seen.inputs) {
      explained = std::max(explained, explained_variance(input, evidence.all.mean()));
      if (is_binary) told = std::max(told, evidence.share_told(input, true));
    }
    shares[c] = {explained, told};
  });
  for (std::size_t c = 0; c < shares.size(); ++c) {
    const auto [explained, told] = shares[c];
    if (explained < kLeakingShare && told == 0) continue;
    const std::string& name = schema.columns[c].name;
    warn(advice(
        "column {} alone {}; if it is not known before the label is, pass `ignore {}`", quote(name),
        explained >= kLeakingShare
            ? fmt::format("explains {:.0f}% of the label's variance", 100 * explained)
            : fmt::format("gives away {:.0f}% of the {} rows", 100 * told, flips ? "negative" : "positive"),
        printable(name)));
  }
}

}  // namespace shardgrad::detail
