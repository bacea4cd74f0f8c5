#include "shardgrad/autograd/ops/strided.h"

#include "shardgrad/core/error.h"

namespace shardgrad::detail {

Strides broadcast_strides(const Shape& from, const Shape& to) {
  Strides strides{};
  Index stride = 1;
  for (int back = 1; back <= from.rank(); ++back) {
    strides[to.rank() - back] = from[-back] == 1 ? 0 : stride;
    stride *= from[-back];
  }
  return strides;
}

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

Tensor copy_strided(const Tensor& x, const Shape& shape, const Strides& strides) {
  Tensor result = Tensor::empty(shape, x.dtype());
  with_type(x.dtype(), [&]<class T>() {
    for_each_offset(shape, strides, [to = result.data<T>(), from = x.data<T>()](Index i, Index offset) {
      to[i] = from[offset];
    });
  });
  return result;
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (x.size() == shape.size()) return x.reshaped(shape);
  return copy_strided(x, shape, broadcast_strides(x.shape(), shape));
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.size() == shape.size()) return x.reshaped(shape);
  // In double, or a sum over millions of float32 values would stop growing.
  Tensor sums = Tensor::zeros(shape, is_floating(x.dtype()) ? DType::float64 : DType::int64);
  with_type(x.dtype(), [&]<class T>() {
    using Sum = std::conditional_t<std::is_floating_point_v<T>, double, Index>;
    for_each_offset(
        x.shape(), broadcast_strides(shape, x.shape()),
        [to = sums.data<Sum>(), from = x.data<T>()](Index i, Index offset) { to[offset] += from[i]; });
  });
  return sums.cast(x.dtype());
}

void require_same_type(std::string_view op, const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) fail("{}: an operand is undefined", op);
  if (a.dtype() != b.dtype())
    fail("{}: types {} and {} differ", op, to_string(a.dtype()), to_string(b.dtype()));
}

}  // namespace shardgrad::detail
