#pragma once

// Softmax, layer and L2 normalisation over the last axis, for float and double.

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

template <class T>
struct SoftmaxRows {
  Index rows, width;
  const T* x;
  const T* mask;  ///< of the same size, or null
  T* probabilities;
  // For each row. Their sum is the logarithm of the sum of eˣ.
  T* shifts;
  T* log_totals;
};

template <class T>
void softmax_forward(SoftmaxRows<T> work);

template <class T>
void softmax_backward(Index rows, Index width, const T* probabilities, const T* upstream, T* gradient);

template <class T>
struct NormRows {
  Index rows, width;
  const T* x;
  const T* scale;
  T* moments;  ///< each row's mean and inverse deviation, which the forward pass writes
};

template <class T>
void layer_norm_forward(NormRows<T> work, const T* shift, double epsilon, T* y);

/// The gradients of the scale and of the shift are added to.
template <class T>
void layer_norm_backward(NormRows<T> work, const T* upstream, T* of_x, T* of_scale, T* of_shift);

template <class T>
struct UnitRows {
  Index rows, width;
  const T* x;
  T least_squares;  ///< a row with a smaller sum of squares is scaled as if it had this
  T* squares;       ///< each row's sum of them, which the forward pass writes
};

template <class T>
void l2_normalize_forward(UnitRows<T> work, T* y);

template <class T>
void l2_normalize_backward(UnitRows<T> work, const T* upstream, T* of_x);

}  // namespace shardgrad::detail
