#pragma once

#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

enum class Unary : std::uint8_t { exp, log, sqrt, square, abs, relu, sigmoid, tanh, softplus, silu, gelu };

/// The function of each element of a floating tensor.
Tensor mapped(Unary function, const Tensor& x);

/// `upstream` times the function's slope at `x`, where its value is `y`.
Tensor mapped_gradient(Unary function, const Tensor& x, const Tensor& y, const Tensor& upstream);

}  // namespace shardgrad::detail
