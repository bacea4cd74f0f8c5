#pragma once

// About how often each key occurs in some data, in a fixed number of floats: a count-min sketch.

#include <array>

#include "shardgrad/io/encode/encoder.h"
#include "shardgrad/io/sources/order.h"

namespace shardgrad::detail {

constexpr Index kSketchCells = Index{1} << 18;

/// The sketch is the same on every rank. Held-out rows do not count, or a validation would know which new ids
/// become popular.
Tensor sketch_of_ids(const RowSample& sample, const DataSchema& schema, StartRows which,
                     const Holdout& holdout);

/// Keys are hashes, so their bits serve as they are.
inline std::array<Index, 2> sketch_cells(Index key) {
  return {key & (kSketchCells - 1), key >> 32 & (kSketchCells - 1)};
}

inline float count_in(const float* sketch, Index key) {
  const auto [first, second] = sketch_cells(key);
  return std::min(sketch[first], sketch[second]);
}

}  // namespace shardgrad::detail
