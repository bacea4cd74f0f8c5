#include "shardgrad/io/encode/id_sketch.h"

#include <algorithm>

namespace shardgrad::detail {

Tensor sketch_of_ids(const RowSample& sample, const DataSchema& schema, StartRows which,
                     const Holdout& holdout) {
  constexpr Index kMostKeys = Index{1} << 20, kFirstRows = 256;
  const Inputs inputs(schema);
  const Index keys_a_row = std::max<Index>(1, std::ssize(inputs.fields) + 8 * std::ssize(inputs.lists));
  Tensor sketch = Tensor::zeros({kSketchCells});
  float* counts = sketch.data<float>();
  Index rows = 0;
  const Source& data = sample.source();
  const Encoder encoder(schema, data);
  const auto add = [&](std::span<const Row> run) {
    std::vector<Row> trained;
    std::ranges::copy_if(run, std::back_inserter(trained),
                         [&](const Row& row) { return !holdout.holds(row.number); });
    const Examples examples = encoder.encode(trained);
    rows += std::ssize(run);
    for (const Tensor* keys : {&examples.keys, &examples.lists.ids}) {
      for (const Index key : keys->span<Index>()) {
        // Raising only the lower cell keeps collisions from adding up.
        const auto [first, second] = sketch_cells(key);
        const float count = std::min(counts[first], counts[second]) + 1;
        counts[first] = std::max(counts[first], count);
        counts[second] = std::max(counts[second], count);
      }
    }
    return true;
  };
  if (which == StartRows::first) {
    scan_rows(data, {0, std::min(kFirstRows, data.size())}, add);
  } else {
    // This may be more than the sample holds: counts from fewer rows cost accuracy.
    sample.for_each_run(add, kMostKeys / keys_a_row);
  }
  // A key that a sample has once is more likely one of many rare ones than a common one.
  const Index all_rows = which == StartRows::first ? 64 * kFirstRows : data.size();
  const float factor = static_cast<float>(all_rows) / static_cast<float>(rows);
  for (float& count : sketch.span<float>()) count = count == 0 ? 0 : 1 + (count - 1) * factor;
  return sketch;
}

}  // namespace shardgrad::detail
