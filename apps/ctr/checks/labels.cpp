#include "shardgrad/apps/ctr/checks/labels.h"

#include <array>
#include <cmath>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {
namespace {

struct Mean {
  double sum = 0;
  Index count = 0;

  void add(double value) {
    sum += value;
    ++count;
  }
  double value() const { return sum / static_cast<double>(count); }
};

}  // namespace

double mean_weight(const RowSample& sample, const Encoder& encoder) {
  const Source& data = encoder.source();
  Mean weights;
  const auto add = [&](std::span<const Row> rows) {
    const Examples examples = encoder.encode(rows);
    for (Index row = 0; row < examples.size; ++row) weights.add(examples.weight(row));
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
      const double weight = run.weight(row);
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
      if (schema.targets[0].task != Task::binary || std::ranges::min(sums[0].by_class) >= kEnoughOfEachClass)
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
    const Task task = schema.targets[t].task;
    outputs.push_back(task == Task::binary       ? std::log(rate / (1 - rate))
                      : task == Task::regression ? (mean - column.centre) * column.scale
                                                 : 0);
  }
  return outputs;
}

void check_funnel(const RowSample& sample, const DataSchema& schema) {
  const Encoder encoder(schema, sample.source());
  std::vector<std::array<Mean, 2>> missing(schema.targets.size());  // by the label's value
  std::vector<Mean> follows(schema.targets.size());  // whether it is positive where the label is
  std::vector<Mean> skips(schema.targets.size());    // whether a positive one has a negative label
  sample.for_each_run([&](std::span<const Row> rows) {
    const Examples run = encoder.encode(rows);
    for (std::size_t t = 1; t < missing.size(); ++t) {
      for (Index row = 0; row < run.size; ++row) {
        const bool is_positive = run.targets[0].data<float>()[row] > 0;
        const float extra = run.targets[t].data<float>()[row];
        missing[t][is_positive ? 1 : 0].add(std::isnan(extra) ? 1 : 0);
        if (is_positive) follows[t].add(extra > 0 ? 1 : 0);
        if (extra > 0) skips[t].add(is_positive ? 0 : 1);
      }
    }
  });
  for (std::size_t t = 1; t < missing.size(); ++t) {
    if (schema.targets[t].task != Task::binary) continue;
    if (constexpr double kFewStrays = 0.05; skips[t].sum >= 10 && skips[t].value() > kFewStrays) {
      const std::string problem = advice(
          "`model esmm` takes {} to follow a positive {}, but {:.0f}% of its positives do not; make the "
          "earlier event the `label`, or take `model mmoe`",
          quote(schema.targets[t].column), quote(schema.targets[0].column), 100 * skips[t].value());
      const bool is_swapped = follows[t].value() > 1 - kFewStrays;
      if (is_swapped) throw InputError(problem);
      warn(problem);
    }
    if (missing[t][0].value() > missing[t][1].value() + 0.5)
      warn(
          advice("{} is missing in most rows whose label is negative, so it is not learned from them; write "
                 "0 there, or take `model mmoe`",
                 quote(schema.targets[t].column)));
  }
}

}  // namespace shardgrad::detail
