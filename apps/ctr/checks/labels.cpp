#include "shardgrad/apps/ctr/checks/labels.h"

#include <array>
#include <cmath>
#include <unordered_map>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {
namespace {

constexpr Index kRowsForLeaks = 2048;
constexpr Index kFewestRowsForLeaks = 200;
constexpr Index kFewestOfEachKind = 10;
constexpr double kLeakingShare = 0.9;

struct Mean {
  double sum = 0;
  Index count = 0;

  void add(double value) {
    sum += value;
    ++count;
  }
  double value() const { return sum / static_cast<double>(count); }
};

// Predicts each row's label by the mean of those with its key in the other runs. Rows of one run stay
// together, since neighbours in a sorted file share both ids and labels.
double explained_variance(const std::vector<Examples>& runs, int field, double mean_label) {
  using ByKey = std::unordered_map<Index, Mean>;
  const auto key_of_row = [&](const Examples& run, Index row) {
    return run.keys.data<Index>()[row * run.keys.shape()[1] + field];
  };
  std::array<ByKey, 2> halves;
  for (std::size_t r = 0; r < runs.size(); ++r) {
    for (Index row = 0; row < runs[r].size; ++row)
      halves[r % 2][key_of_row(runs[r], row)].add(runs[r].targets[0].data<float>()[row]);
  }
  double error = 0, variance = 0;
  for (std::size_t r = 0; r < runs.size(); ++r) {
    const ByKey& other = halves[1 - r % 2];
    for (Index row = 0; row < runs[r].size; ++row) {
      const double label = runs[r].targets[0].data<float>()[row];
      const auto found = other.find(key_of_row(runs[r], row));
      const double guess = found == other.end() ? mean_label : found->second.value();
      error += (label - guess) * (label - guess);
      variance += (label - mean_label) * (label - mean_label);
    }
  }
  return 1 - error / variance;
}

}  // namespace

double mean_weight(const RowSample& sample, const Encoder& encoder) {
  const Source& data = encoder.source();
  Mean weights;
  const auto add = [&](std::span<const Row> rows) {
    const Examples examples = encoder.encode(rows);
    for (Index row = 0; row < examples.size; ++row)
      weights.add(examples.weights.defined() ? examples.weights.data<float>()[row] : 1);
    return weights.sum == 0;
  };
  sample.for_each_run(add);
  if (weights.sum == 0) scan_rows(data, {0, data.size()}, add);
  if (weights.count == 0) return 1;  // all rows are bad, which training will say
  if (weights.sum == 0)
    refuse("every row's weight is 0, and nothing can be learned from zero weights; check `weight`");
  return weights.value();
}

std::vector<double> base_outputs(const RowSample& sample, const Encoder& encoder, StartRows which) {
  const DataSchema& schema = encoder.schema();
  struct Sums {
    double weight = 0, value = 0;
    std::array<Index, 2> by_class{};
  };
  std::vector<Sums> sums(schema.targets.size());
  const auto add = [&](std::span<const Row> rows) {
    const Examples run = encoder.encode(rows);
    for (Index row = 0; row < run.size; ++row) {
      const double weight = run.weights.defined() ? run.weights.data<float>()[row] : 1;
      for (std::size_t t = 0; t < sums.size(); ++t) {
        const float value = run.targets[t].data<float>()[row];
        if (std::isnan(value)) continue;
        sums[t].weight += weight;
        sums[t].value += weight * value;
        ++sums[t].by_class[value > 0 ? 1 : 0];
      }
    }
    return true;
  };
  if (which == StartRows::evenly_spaced) {
    sample.for_each_run(add);
  } else {
    // Take no more of the first rows than give the rate to about 20%.
    constexpr Index kEnoughOfEachClass = 25, kFewestRows = 256, kMostRows = 262'144;
    const Source& data = sample.source();
    for (RowRange rows{0, kFewestRows}; rows.end <= kMostRows; rows = {rows.end, 4 * rows.end}) {
      scan_rows(data, {rows.begin, std::min(rows.end, data.size())}, add);
      if (schema.targets[0].task == Task::regression ||
          std::ranges::min(sums[0].by_class) >= kEnoughOfEachClass)
        break;
    }
  }
  std::vector<double> outputs;
  for (std::size_t t = 0; t < sums.size(); ++t) {
    const Column& column = schema.columns[schema.find(schema.targets[t].column)];
    const double mean = sums[t].weight > 0 ? sums[t].value / sums[t].weight : column.centre;
    // A class that the sample lacks counts as half a row.
    const double unseen = 0.5 / static_cast<double>(1 + sums[t].by_class[0] + sums[t].by_class[1]);
    const double rate = mean <= 0 ? unseen : mean >= 1 ? 1 - unseen : mean;
    outputs.push_back(schema.targets[t].task == Task::binary ? std::log(rate / (1 - rate))
                                                             : (mean - column.centre) * column.scale);
  }
  return outputs;
}

void warn_of_labels_only_after_positives(const RowSample& sample, const DataSchema& schema) {
  const Encoder encoder(schema, sample.source());
  std::vector<std::array<Mean, 2>> missing(schema.targets.size());  // by the label's value
  sample.for_each_run([&](std::span<const Row> rows) {
    const Examples run = encoder.encode(rows);
    for (std::size_t t = 1; t < missing.size(); ++t) {
      for (Index row = 0; row < run.size; ++row)
        missing[t][run.targets[0].data<float>()[row] > 0 ? 1 : 0].add(
            std::isnan(run.targets[t].data<float>()[row]) ? 1 : 0);
    }
  });
  for (std::size_t t = 1; t < missing.size(); ++t) {
    if (schema.targets[t].task == Task::binary && missing[t][0].value() > missing[t][1].value() + 0.5)
      warn(
          advice("{} is missing in most rows whose label is negative, so it is not learned from them; write "
                 "0 there, or take `model mmoe`",
                 quote(schema.targets[t].column)));
  }
}

void warn_of_label_leaks(const RowSample& sample, const DataSchema& schema) {
  const Encoder encoder(schema, sample.source());
  std::vector<Examples> runs;
  sample.for_each_run([&](std::span<const Row> rows) { runs.push_back(encoder.encode(rows)); },
                      kRowsForLeaks);
  std::vector<float> labels;
  for (const Examples& run : runs)
    labels.insert(labels.end(), run.targets[0].data<float>(), run.targets[0].data<float>() + run.size);
  if (std::ssize(labels) < kFewestRowsForLeaks) return;
  // A few rare labels can match a rare id by chance.
  std::ranges::sort(labels);
  if (labels[kFewestOfEachKind - 1] == labels[labels.size() - kFewestOfEachKind]) return;
  Mean label;
  for (const float each : labels) label.add(each);

  const Inputs inputs(schema);
  for (std::size_t c = 0; c < schema.columns.size(); ++c) {
    double share = 0;
    for (const int field : {inputs.slots[c].id, inputs.slots[c].bucket}) {
      if (field >= 0) share = std::max(share, explained_variance(runs, field, label.value()));
    }
    if (share < kLeakingShare) continue;
    warn(
        advice("column {} alone explains {:.0f}% of the label's variance; if it is not known before the "
               "label is, pass `ignore {}`",
               quote(schema.columns[c].name), 100 * share, printable(schema.columns[c].name)));
  }
}

}  // namespace shardgrad::detail
