#pragma once

#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

enum class Reduction : std::uint8_t { sum, max, min };

/// Reduces the axes along which `shape` would have to repeat to become that of `x`. Shares the values if
/// there are none.
Tensor reduced_to(Reduction reduction, const Tensor& x, const Shape& shape);

/// The gradient of `repeated_to`.
inline Tensor sum_to(const Tensor& x, const Shape& shape) { return reduced_to(Reduction::sum, x, shape); }

}  // namespace shardgrad::detail
