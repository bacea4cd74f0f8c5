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

/// out[j] = the sum of matrix[i, j] over i, in order.
template <class T>
void sum_rows(const T* matrix, Index rows, Index columns, T* out);

}  // namespace shardgrad::detail
