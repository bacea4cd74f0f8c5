#include "shardgrad/core/kernels/unary.h"

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"

namespace shardgrad {
namespace {

using detail::Unary;

Var unary(std::string_view op, Unary function, const Var& x) {
  detail::require_floating(op, x.value());
  const Tensor y = mapped(function, x.value());
  return record(op, y, {x}, [function, x, y](const Tensor& upstream, const InputGradients& inputs) {
    inputs.add(0, mapped_gradient(function, x.value(), y, upstream));
  });
}

}  // namespace

Var exp(const Var& x) { return unary("exp", Unary::exp, x); }
Var log(const Var& x) { return unary("log", Unary::log, x); }
Var sqrt(const Var& x) { return unary("sqrt", Unary::sqrt, x); }
Var square(const Var& x) { return unary("square", Unary::square, x); }
Var relu(const Var& x) { return unary("relu", Unary::relu, x); }
Var sigmoid(const Var& x) { return unary("sigmoid", Unary::sigmoid, x); }
Var tanh(const Var& x) { return unary("tanh", Unary::tanh, x); }

Var abs(const Var& x) { return unary("abs", Unary::abs, x); }

Var softplus(const Var& x) { return unary("softplus", Unary::softplus, x); }

Var silu(const Var& x) { return unary("silu", Unary::silu, x); }

Var gelu(const Var& x) { return unary("gelu", Unary::gelu, x); }

}  // namespace shardgrad
