#include <algorithm>
#include <cmath>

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

Var extreme_of_two(std::string_view op, Binary function, const Var& a, const Var& b) {
  const Tensor chosen = combine(op, function, a.value(), b.value());
  return record(op, chosen, {a, b}, [=](const Tensor& upstream, const InputGradients& inputs) {
    const Var left = equal(a, chosen), right = equal(b, chosen), share = upstream / (left + right);
    if (inputs.wants(0)) inputs.add(0, sum_to((share * left).value(), a.shape()));
    if (inputs.wants(1)) inputs.add(1, sum_to((share * right).value(), b.shape()));
  });
}

Tensor raised(const Tensor& base, const Tensor& exponent) {
  detail::require_same_type("pow", base, exponent);
  const Shape shape = detail::broadcast_shapes("pow", base.shape(), exponent.shape());
  const Tensor bases = detail::repeated_to(base, shape), exponents = detail::repeated_to(exponent, shape);
  Tensor powers = Tensor::empty(shape, base.dtype());
  with_floating("pow", base.dtype(), [&]<class T>() {
    std::ranges::transform(bases.span<T>(), exponents.span<T>(), powers.data<T>(),
                           [](T x, T y) { return std::pow(x, y); });
  });
  return powers;
}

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

Var maximum(const Var& a, const Var& b) { return extreme_of_two("maximum", Binary::larger, a, b); }
Var minimum(const Var& a, const Var& b) { return extreme_of_two("minimum", Binary::smaller, a, b); }

// The slopes of x⁰ and of 0ʸ are 0, where their formulas would give 0 × ∞.
Var pow(const Var& base, const Var& exponent) {
  const Tensor power = raised(base.value(), exponent.value());
  return record("pow", power, {base, exponent}, [=](const Tensor& upstream, const InputGradients& inputs) {
    if (inputs.wants(0)) {
      const Var slope = exponent * raised(base.value(), (exponent - (exponent != 0)).value());
      inputs.add(0, sum_to(times(upstream, slope.value()), base.shape()));
    }
    if (inputs.wants(1))
      inputs.add(1, sum_to((log(base + (base == 0)) * power * upstream).value(), exponent.shape()));
  });
}

Var cast(const Var& x, DType dtype) {
  if (!x.defined()) fail("cast: an operand is undefined");
  if (!is_floating(dtype)) return x.value().cast(dtype);
  return record("cast", x.value().cast(dtype), {x},
                [original = x.dtype()](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, upstream.cast(original));
                });
}

Var clamp(const Var& x, double low, double high) {
  constexpr std::string_view kOp = "clamp";
  if (!(low <= high)) fail("{}: the limits {} and {} are not in order", kOp, low, high);
  const Tensor lifted = combine(kOp, Binary::larger, x.value(), Tensor::scalar(low, x.dtype()));
  const Tensor y = combine(kOp, Binary::smaller, lifted, Tensor::scalar(high, x.dtype()));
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
