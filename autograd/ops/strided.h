#pragma once

// Walking a tensor in another order than it is stored: broadcasts, reductions and transposes.

#include <array>
#include <string_view>

#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

using Strides = std::array<Index, Shape::kMaxRank>;

/// The strides with which a tensor of shape `from` reads as one of shape `to`: zero where it repeats.
Strides broadcast_strides(const Shape& from, const Shape& to);

/// Calls `visit(position, offset)` for each position of `shape` in order, where `offset` follows `strides`.
template <class Visit>
void for_each_offset(const Shape& shape, const Strides& strides, Visit visit) {
  if (shape.rank() == 0) return visit(Index{0}, Index{0});
  const int last = shape.rank() - 1;
  const Index* extents = shape.begin();
  const Index run = extents[last], step = strides[last], size = shape.size();
  Strides counters{};
  Index offset = 0;
  for (Index position = 0; position < size; position += run) {
    for (Index i = 0; i < run; ++i) visit(position + i, offset + i * step);
    for (int axis = last - 1; axis >= 0; --axis) {
      offset += strides[axis];
      if (++counters[axis] < extents[axis]) break;
      offset -= strides[axis] * extents[axis];
      counters[axis] = 0;
    }
  }
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);
Tensor copy_strided(const Tensor& x, const Shape& shape, const Strides& strides);

// Each of these is the other's gradient. Both share the values if nothing repeats.
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor sum_to(const Tensor& x, const Shape& shape);

void require_same_type(std::string_view op, const Tensor& a, const Tensor& b);

}  // namespace shardgrad::detail
