#pragma once

#include <span>

#include "shardgrad/core/tensor.h"

namespace shardgrad {

/// Some rows of a larger tensor: `values[i]` belongs to row or key `indices[i]`. Indices may repeat.
struct IndexedSlices {
  Tensor indices;  ///< [n], int32 or int64
  Tensor values;   ///< [n, row...]

  Index size() const { return indices.defined() ? indices.size() : 0; }
};

/// One entry for each distinct index, in order of first appearance, summed in the order given.
/// The result's indices are int64.
IndexedSlices sum_duplicates(std::span<const IndexedSlices> parts);

/// The dense tensor of `rows` rows that the slices stand for.
Tensor to_dense(const IndexedSlices& slices, Index rows);

}  // namespace shardgrad
