#include "shardgrad/autograd/ops/softmax.h"

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/normalize.h"
#include "shardgrad/core/kernels/strided.h"

namespace shardgrad {

detail::Softmax::Softmax(std::string_view op, const Tensor& x, const Tensor& mask) {
  require_floating(op, x);
  const Shape& shape = x.shape();
  if (shape.rank() == 0 || broadcast_shapes(op, shape, mask.shape()) != shape) {
    fail("{}: needs values with an axis and a mask no larger, not {} and {}", op, to_string(shape),
         to_string(mask.shape()));
  }
  const Tensor allowed = mask.defined() ? repeated_to(mask.cast(x.dtype()), shape) : mask;
  probabilities = Tensor::empty(shape, x.dtype());
  shifts = Tensor::empty(shape.with(-1, 1), x.dtype());
  log_totals = Tensor::empty(shifts.shape(), x.dtype());
  with_floating(op, x.dtype(), [&]<class T>() {
    softmax_forward<T>({shifts.size(), shape[-1], x.data<T>(),
                        allowed.defined() ? allowed.data<T>() : nullptr, probabilities.data<T>(),
                        shifts.data<T>(), log_totals.data<T>()});
  });
}

Var softmax(const Var& x, const Tensor& mask) {
  constexpr std::string_view kOp = "softmax";
  const Tensor y = detail::Softmax(kOp, x.value(), mask).probabilities;
  return record(kOp, y, {x}, [=](const Tensor& upstream, const InputGradients& inputs) {
    Tensor gradient = Tensor::empty(y.shape(), y.dtype());
    with_floating(kOp, y.dtype(), [&]<class T>() {
      detail::softmax_backward(y.shape().before(-1).size(), y.shape()[-1], y.data<T>(), upstream.data<T>(),
                               gradient.data<T>());
    });
    inputs.add(0, std::move(gradient));
  });
}

Var log_softmax(const Var& x) {
  constexpr std::string_view kOp = "log_softmax";
  const detail::Softmax parts(kOp, x.value());
  return record(kOp, (stop_gradient(x) - parts.shifts - parts.log_totals).value(), {x},
                [y = parts.probabilities](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, (upstream - sum(upstream, {-1}, true) * y).value());
                });
}

}  // namespace shardgrad
