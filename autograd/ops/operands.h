#pragma once

// What ops share: checks of their operands, whose errors name the op, and access to rows.

#include <cstdint>
#include <string_view>
#include <vector>

#include "shardgrad/autograd/tape.h"
#include "shardgrad/core/kernels/rows.h"

namespace shardgrad::detail {

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

void require_same_type(std::string_view op, const Tensor& a, const Tensor& b);

void require_floating(std::string_view op, const Tensor& x);

/// Labels or weights in the type and shape of `x`. It never broadcasts: [n, 1] against [n] would silently
/// give n × n losses.
Tensor matching(std::string_view op, std::string_view role, const Tensor& given, const Var& x);
/// For a layer of this kind and name, which takes float32 values [..., width].
void require_width(std::string_view layer, std::string_view name, const Tensor& x, Index width);

/// `axis` counted from the front.
int axis_of(std::string_view op, const Shape& shape, int axis);

/// Throws unless the splits rise from 0 to `entries`, and any weights are that many values of `dtype`.
void check_bags(std::string_view op, const std::vector<Index>& splits, Index entries, const Var& weights,
                DType dtype);

/// The rows of axis 0. The view writes to the tensor's values.
RowView rows_of(const Tensor& tensor);

/// `gather` for row numbers that are known to be in range; the result has shape `outer` and then a row's.
Var gather_checked(std::string_view op, const Var& x, std::vector<std::uint32_t> rows, const Shape& outer);

}  // namespace shardgrad::detail
