#include <functional>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/divide.h"
#include "shardgrad/autograd/ops/strided.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

using detail::sum_to;

template <class Function>
Tensor combine(std::string_view op, const Tensor& a, const Tensor& b, Function function) {
  detail::require_same_type(op, a, b);
  const Shape shape = detail::broadcast_shapes(op, a.shape(), b.shape());
  const Tensor left = detail::broadcast_to(a, shape), right = detail::broadcast_to(b, shape);
  Tensor result = Tensor::empty(shape, a.dtype());
  with_type(a.dtype(), [&]<class T>() {
    std::transform(left.data<T>(), left.data<T>() + result.size(), right.data<T>(), result.data<T>(),
                   [&](T x, T y) { return static_cast<T>(function(x, y)); });
  });
  return result;
}

Tensor times(const Tensor& a, const Tensor& b) { return combine("multiply", a, b, std::multiplies()); }

Tensor over(const Tensor& a, const Tensor& b) {
  return combine("divide", a, b, []<class T>(T x, T y) {
    if constexpr (std::is_integral_v<T>) {
      if (y == 0) fail("divide: integer division of {} by zero", x);
    }
    return detail::divide(x, y);
  });
}

Tensor negated(const Tensor& x) { return times(x, Tensor::scalar(-1, x.dtype())); }

}  // namespace

Var operator+(const Var& a, const Var& b) {
  return record("add", combine("add", a.value(), b.value(), std::plus()), {a, b},
                [left = a.shape(), right = b.shape()](const Tensor& upstream, const InputGradients& inputs) {
                  if (inputs.wants(0)) inputs.add(0, sum_to(upstream, left));
                  if (inputs.wants(1)) inputs.add(1, sum_to(upstream, right));
                });
}

Var operator-(const Var& a, const Var& b) {
  return record("subtract", combine("subtract", a.value(), b.value(), std::minus()), {a, b},
                [left = a.shape(), right = b.shape()](const Tensor& upstream, const InputGradients& inputs) {
                  if (inputs.wants(0)) inputs.add(0, sum_to(upstream, left));
                  if (inputs.wants(1)) inputs.add(1, negated(sum_to(upstream, right)));
                });
}

Var operator*(const Var& a, const Var& b) {
  return record("multiply", times(a.value(), b.value()), {a, b},
                [a, b](const Tensor& upstream, const InputGradients& inputs) {
                  if (inputs.wants(0)) inputs.add(0, sum_to(times(upstream, b.value()), a.shape()));
                  if (inputs.wants(1)) inputs.add(1, sum_to(times(upstream, a.value()), b.shape()));
                });
}

Var operator/(const Var& a, const Var& b) {
  const Tensor quotient = over(a.value(), b.value());
  return record("divide", quotient, {a, b},
                [left = a.shape(), b, quotient](const Tensor& upstream, const InputGradients& inputs) {
                  const Tensor scaled = over(upstream, b.value());
                  if (inputs.wants(0)) inputs.add(0, sum_to(scaled, left));
                  if (inputs.wants(1)) inputs.add(1, negated(sum_to(times(scaled, quotient), b.shape())));
                });
}

Var operator-(const Var& x) { return x * -1; }

Var operator<(const Var& a, const Var& b) { return combine("less", a.value(), b.value(), std::less()); }
Var operator<=(const Var& a, const Var& b) {
  return combine("less_equal", a.value(), b.value(), std::less_equal());
}
Var operator>(const Var& a, const Var& b) { return b < a; }
Var operator>=(const Var& a, const Var& b) { return b <= a; }
Var equal(const Var& a, const Var& b) { return combine("equal", a.value(), b.value(), std::equal_to()); }
Var not_equal(const Var& a, const Var& b) {
  return combine("not_equal", a.value(), b.value(), std::not_equal_to());
}

}  // namespace shardgrad
