#include "shardgrad/autograd/ops/operands.h"

#include "shardgrad/core/error.h"

namespace shardgrad::detail {

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    if (a[-back] != b[-back] && a[-back] != 1 && b[-back] != 1) {
      fail("{}: shapes {} and {} do not broadcast", op, to_string(a), to_string(b));
    }
    result = result.with(-back, a[-back] == 1 ? b[-back] : a[-back]);
  }
  return result;
}

void require_same_type(std::string_view op, const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) fail("{}: an operand is undefined", op);
  if (a.dtype() != b.dtype())
    fail("{}: types {} and {} differ", op, to_string(a.dtype()), to_string(b.dtype()));
}

void require_floating(std::string_view op, const Tensor& x) {
  if (!x.defined()) fail("{}: an operand is undefined", op);
  if (!is_floating(x.dtype())) fail_not_floating(op, x.dtype());
}

Tensor matching(std::string_view op, std::string_view role, const Tensor& given, const Var& x) {
  if (!given.defined() || given.size() != x.value().size()) {
    fail("{}: {} of shape {} do not match values of shape {}", op, role, to_string(given.shape()),
         to_string(x.shape()));
  }
  return given.cast(x.dtype()).reshaped(x.shape());
}

void require_width(std::string_view layer, std::string_view name, const Tensor& x, Index width) {
  if (x.defined() && x.dtype() == DType::float32 && x.shape().rank() > 0 && x.shape()[-1] == width) return;
  fail("{} '{}' takes float32 [..., {}], but was given {}", layer, name, width,
       x.defined() ? fmt::format("{} {}", to_string(x.dtype()), to_string(x.shape())) : "an undefined value");
}

int axis_of(std::string_view op, const Shape& shape, int axis) {
  if (axis < -shape.rank() || axis >= shape.rank())
    fail("{}: shape {} has no axis {}", op, to_string(shape), axis);
  return shape.resolve(axis);
}

}  // namespace shardgrad::detail
