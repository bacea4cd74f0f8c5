#include "shardgrad/io/encode/id_sketch.h"

#include <algorithm>
#include <atomic>
#include <numeric>

namespace shardgrad::detail {

Tensor count_ids(const Tensor& earlier, const RowSample& sample, const DataSchema& schema,
                 const std::function<bool(Index)>& is_trained) {
  constexpr Index kMostKeys = Index{1} << 20;
  const Inputs inputs(schema);
  const Index keys_a_row = std::max<Index>(1, std::ssize(inputs.fields) + 8 * std::ssize(inputs.lists));
  Tensor sketch = Tensor::zeros({kSketchCells});
  float* counts = sketch.data<float>();
  std::atomic<Index> rows = 0;
  const Source& data = sample.source();
  const Encoder encoder(schema, data);
  const auto encode = [&](std::span<const Row> run) {
    rows += std::ssize(run);
    return encoder.encode(run, is_trained);
  };
  const auto add = [&](const Examples& examples) {
    for (const Tensor* keys : {&examples.keys, &examples.lists.ids}) {
      for (const Index key : keys->span<Index>()) {
        // Raising only the lower cell keeps collisions from adding up.
        const auto [first, second] = sketch_cells(key);
        const float count = std::min(counts[first], counts[second]) + 1;
        counts[first] = std::max(counts[first], count);
        counts[second] = std::max(counts[second], count);
      }
    }
  };
  // This may be more than the sample holds: counts from fewer rows cost accuracy.
  sample.map_runs(encode, add, kMostKeys / keys_a_row);
  // A key that a sample has once is more likely one of many rare ones than a common one.
  const float factor = static_cast<float>(data.size()) / static_cast<float>(rows);
  for (float& count : sketch.span<float>()) count = count == 0 ? 0 : 1 + (count - 1) * factor;

  // The total stays as it is, once it has grown to about eight times the new rows'.
  constexpr double kMostFading = 1.0 / 8;
  const auto total = [](const Tensor& cells) {
    return std::accumulate(cells.data<float>(), cells.data<float>() + cells.size(), 1.0);
  };
  const auto kept = static_cast<float>(1 - std::min(kMostFading, total(sketch) / total(earlier)));
  for (Index cell = 0; cell < kSketchCells; ++cell) counts[cell] += kept * earlier.data<float>()[cell];
  return sketch;
}

}  // namespace shardgrad::detail
