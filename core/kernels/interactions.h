#pragma once

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

struct FmShape {
  Index examples, fields, dim;
};

/// out[e] = the sum of the dot products of all pairs of fields of x[e]; sums[e, :] = the sum of its fields.
template <class T>
void fm_forward(FmShape shape, const T* x, T* sums, T* out);

/// gradient[e, f, :] = upstream[e] * (sums[e, :] - x[e, f, :]), which may be written over x.
template <class T>
void fm_backward(FmShape shape, const T* x, const T* sums, const T* upstream, T* gradient);

constexpr Index pairs_before(Index field) { return field * (field - 1) / 2; }

/// dots[e, pairs_before(i) + j] = x[e, i, :] · x[e, j, :], for each j < i.
template <class T>
void pair_dots_forward(FmShape shape, const T* x, T* dots);

/// The gradient of `x`, given that of the dots.
template <class T>
void pair_dots_backward(FmShape shape, const T* x, const T* upstream, T* gradient);

}  // namespace shardgrad::detail
