#pragma once

#include <span>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// out[i] = the sum of weights[e] table[rows[e]], for e from splits[i] up to splits[i + 1] in that order.
template <class T>
struct WeightedRows {
  std::span<const Index> splits;
  std::span<const std::uint32_t> rows;
  const T* weights;
  const T* table;
  Index width;
  T* out;
};

template <class T>
void sum_weighted_rows(WeightedRows<T> work);

}  // namespace shardgrad::detail
