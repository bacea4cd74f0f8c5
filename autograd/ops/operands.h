#pragma once

// Checks of an op's operands. Each error names the op.

#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

void require_same_type(std::string_view op, const Tensor& a, const Tensor& b);

void require_floating(std::string_view op, const Tensor& x);

/// For a layer of this kind and name, which takes float32 values [..., width].
void require_width(std::string_view layer, std::string_view name, const Tensor& x, Index width);

/// `axis` counted from the front.
int axis_of(std::string_view op, const Shape& shape, int axis);

}  // namespace shardgrad::detail
