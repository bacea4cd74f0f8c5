#pragma once

// Walking tensors in another order than they are stored: broadcasts and transposes.

#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

enum class Binary : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,  ///< an integer divisor is not zero
  less,
  less_equal,
  equal,
  not_equal,
  larger,
  smaller,
  kept_if,      ///< a where b is not zero, and else zero
  kept_unless,  ///< a where b is zero, and else zero
  leaky,        ///< a where it is positive, and else a b
  leaky_slope,  ///< 1 where a is positive, and else b
};

/// Of two tensors of one type, both of which broadcast to `shape`.
Tensor combined(Binary function, const Tensor& a, const Tensor& b, const Shape& shape);

/// Shares the values if nothing repeats.
Tensor repeated_to(const Tensor& x, const Shape& shape);

/// Axis `i` of the result is axis `order[i]` of `x`.
Tensor permuted(const Tensor& x, const std::vector<int>& order);

}  // namespace shardgrad::detail
