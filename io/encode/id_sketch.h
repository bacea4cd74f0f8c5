#pragma once

// About how often each key occurs in some data, in a fixed number of floats: a count-min sketch.

#include <array>

#include "shardgrad/io/encode/encoder.h"

namespace shardgrad::detail {

constexpr Index kSketchCells = Index{1} << 18;

/// Adds the rows that `is_trained` picks by number to the `earlier` counts, which fade to make room for them.
/// Held-out rows must not count, or a validation would know which new ids become popular.
Tensor count_ids(const Tensor& earlier, const RowSample& sample, const DataSchema& schema,
                 const std::function<bool(Index)>& is_trained);

/// Keys are hashes, so their bits serve as they are.
inline std::array<Index, 2> sketch_cells(Index key) {
  return {key & (kSketchCells - 1), key >> 32 & (kSketchCells - 1)};
}

inline float count_in(const float* sketch, Index key) {
  const auto [first, second] = sketch_cells(key);
  return std::min(sketch[first], sketch[second]);
}

}  // namespace shardgrad::detail
