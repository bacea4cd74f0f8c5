#pragma once

#include <functional>

#include "shardgrad/core/tensor.h"

namespace shardgrad {

/// Rewrites rows [n, width] that an optimizer has just updated. It must treat each row by itself, since how
/// rows are grouped depends on ranks and threads.
using Constraint = std::function<void(Tensor& rows)>;

Constraint non_negative();
/// Scales each row to an L2 norm of 1. A row of zeros stays.
Constraint unit_norm();

}  // namespace shardgrad
