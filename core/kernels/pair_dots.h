#pragma once

#include "shardgrad/core/kernels/fm.h"

namespace shardgrad::detail {

constexpr Index pairs_before(Index field) { return field * (field - 1) / 2; }

/// dots[e, pairs_before(i) + j] = x[e, i, :] · x[e, j, :], for each j < i.
template <class T>
void pair_dots_forward(FmShape shape, const T* x, T* dots);

/// The gradient of `x`, given that of the dots.
template <class T>
void pair_dots_backward(FmShape shape, const T* x, const T* upstream, T* gradient);

}  // namespace shardgrad::detail
