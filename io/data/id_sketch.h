#pragma once

// About how often each key occurs in some data, in a fixed number of floats: a count-min sketch of
// logarithms.

#include <array>

#include "shardgrad/io/data/encoder.h"

namespace shardgrad::detail {

constexpr Index kSketchCells = Index{1} << 18;

/// The same on every rank.
Tensor sketch_of_ids(const Encoder& encoder, StartRows which);

/// Keys are hashes, so their bits serve as they are.
inline std::array<Index, 2> sketch_cells(Index key) {
  return {key & (kSketchCells - 1), key >> 32 & (kSketchCells - 1)};
}

/// log(1 + count), where a key that is absent counts as one that occurs once: in training, each row has seen
/// itself.
inline float log_count(const float* sketch, Index key) {
  const auto [first, second] = sketch_cells(key);
  return std::min(sketch[first], sketch[second]);
}

}  // namespace shardgrad::detail
