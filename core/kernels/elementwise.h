#pragma once

// Element-wise kernels for float and double. Outputs may be the same memory as inputs.

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

template <class T>
void add(const T* a, const T* b, Index count, T* out);

template <class T>
bool all_finite(const T* values, Index count);

/// out = upstream where `activation` is positive, else zero.
template <class T>
void relu_gradient(const T* upstream, const T* activation, Index count, T* out);

/// A band of a matrix's columns.
template <class T>
struct Band {
  T* data;
  Index row_stride;
};

/// out[i, j] = x[i, j] factors[j]
template <class T>
void scale_columns(Band<const T> x, const T* factors, Index rows, Index columns, Band<T> out);
/// out[j] = the sum of a[i, j] b[i, j] over i, in order.
template <class T>
void dot_columns(Band<const T> a, Band<const T> b, Index rows, Index columns, T* out);

/// out[j] = the sum of matrix[i, j] over i, in order.
template <class T>
void sum_rows(const T* matrix, Index rows, Index columns, T* out);

}  // namespace shardgrad::detail
