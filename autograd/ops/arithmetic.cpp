#include <algorithm>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/reduce.h"
#include "shardgrad/core/kernels/strided.h"

namespace shardgrad {
namespace {

using detail::Binary;
using detail::sum_to;

Tensor combine(std::string_view op, Binary function, const Tensor& a, const Tensor& b) {
  detail::require_same_type(op, a, b);
  return combined(function, a, b, detail::broadcast_shapes(op, a.shape(), b.shape()));
}

Tensor times(const Tensor& a, const Tensor& b) { return combine("multiply", Binary::multiply, a, b); }

Tensor over(const Tensor& a, const Tensor& b) {
  detail::require_same_type("divide", a, b);
  if (!is_floating(b.dtype()) && a.size() > 0) {
    const Tensor divisors = b.cast(DType::int64);
    if (std::ranges::count(divisors.span<Index>(), 0) > 0) fail("divide: integer division by zero");
  }
  return combine("divide", Binary::divide, a, b);
}

Tensor negated(const Tensor& x) { return times(x, Tensor::scalar(-1, x.dtype())); }

}  // namespace

Var operator+(const Var& a, const Var& b) {
  return record("add", combine("add", Binary::add, a.value(), b.value()), {a, b},
                [left = a.shape(), right = b.shape()](const Tensor& upstream, const InputGradients& inputs) {
                  if (inputs.wants(0)) inputs.add(0, sum_to(upstream, left));
                  if (inputs.wants(1)) inputs.add(1, sum_to(upstream, right));
                });
}

Var operator-(const Var& a, const Var& b) {
  return record("subtract", combine("subtract", Binary::subtract, a.value(), b.value()), {a, b},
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

Var operator<(const Var& a, const Var& b) { return combine("less", Binary::less, a.value(), b.value()); }
Var operator<=(const Var& a, const Var& b) {
  return combine("less_equal", Binary::less_equal, a.value(), b.value());
}
Var operator>(const Var& a, const Var& b) { return b < a; }
Var operator>=(const Var& a, const Var& b) { return b <= a; }
Var equal(const Var& a, const Var& b) { return combine("equal", Binary::equal, a.value(), b.value()); }
Var not_equal(const Var& a, const Var& b) {
  return combine("not_equal", Binary::not_equal, a.value(), b.value());
}

Var where(const Var& condition, const Var& a, const Var& b) {
  constexpr std::string_view kOp = "where";
  detail::require_same_type(kOp, a.value(), b.value());
  if (!condition.defined()) fail("{}: the condition is undefined", kOp);
  const Tensor truth =
      condition.dtype() == a.dtype() ? condition.value() : (condition != 0).value().cast(a.dtype());
  const Tensor chosen = combine(kOp, Binary::add, combine(kOp, Binary::kept_if, a.value(), truth),
                                combine(kOp, Binary::kept_unless, b.value(), truth));
  return record(
      kOp, chosen, {a, b},
      [=, left = a.shape(), right = b.shape()](const Tensor& upstream, const InputGradients& inputs) {
        if (inputs.wants(0)) inputs.add(0, sum_to(combine(kOp, Binary::kept_if, upstream, truth), left));
        if (inputs.wants(1)) inputs.add(1, sum_to(combine(kOp, Binary::kept_unless, upstream, truth), right));
      });
}

Var clamp(const Var& x, double low, double high) {
  constexpr std::string_view kOp = "clamp";
  if (!(low <= high)) fail("{}: the limits {} and {} are not in order", kOp, low, high);
  const Tensor raised = combine(kOp, Binary::larger, x.value(), Tensor::scalar(low, x.dtype()));
  const Tensor y = combine(kOp, Binary::smaller, raised, Tensor::scalar(high, x.dtype()));
  return record(kOp, y, {x}, [=](const Tensor& upstream, const InputGradients& inputs) {
    inputs.add(0, combine(kOp, Binary::kept_if, upstream, equal(x, y).value()));
  });
}

Var prelu(const Var& x, const Var& slope) {
  constexpr std::string_view kOp = "prelu";
  detail::require_floating(kOp, x.value());
  return record(
      kOp, combine(kOp, Binary::leaky, x.value(), slope.value()), {x, slope},
      [=](const Tensor& upstream, const InputGradients& inputs) {
        inputs.add(0, sum_to(times(upstream, combine(kOp, Binary::leaky_slope, x.value(), slope.value())),
                             x.shape()));
        if (!inputs.wants(1)) return;
        const Tensor negative = combine(kOp, Binary::smaller, x.value(), Tensor::scalar(0, x.dtype()));
        inputs.add(1, sum_to(times(upstream, negative), slope.shape()));
      });
}

}  // namespace shardgrad
