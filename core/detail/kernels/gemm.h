#pragma once

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// A matrix whose element (i, j) is `data[i * row_stride + j * column_stride]`.
template <class T>
struct Strided {
  const T* data;
  Index row_stride;
  Index column_stride;

  Strided transposed() const { return {data, column_stride, row_stride}; }
};

/// out[rows, columns] = a[rows, depth] · b[depth, columns] + bias, then ReLU if asked.
template <class T>
struct Product {
  Index rows, depth, columns;
  Strided<T> a, b;
  T* out;                   ///< contiguous
  const T* bias = nullptr;  ///< one for each column, or none
  bool relu = false;
};

/// Each sum starts from the bias and runs over the depth in order, so the bits of a row depend neither on the
/// other rows nor on the vector width.
void multiply(const Product<float>& product);
void multiply(const Product<double>& product);

}  // namespace shardgrad::detail
