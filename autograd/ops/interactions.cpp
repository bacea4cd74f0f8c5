#include "shardgrad/core/kernels/interactions.h"
#include "shardgrad/autograd/ops.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

detail::FmShape fields_of(std::string_view op, const Var& x) {
  if (x.shape().rank() != 3) fail("{}: needs [examples, fields, dim], not {}", op, to_string(x.shape()));
  return {x.shape()[0], x.shape()[1], x.shape()[2]};
}

}  // namespace

Var fm_interaction(const Var& x) {
  constexpr std::string_view kOp = "fm_interaction";
  const detail::FmShape shape = fields_of(kOp, x);
  return with_floating(kOp, x.dtype(), [&]<class T>() {
    Tensor sums = Tensor::empty({shape.examples, shape.dim}, x.dtype());
    Tensor total = Tensor::empty({shape.examples, 1}, x.dtype());
    detail::fm_forward(shape, x.value().data<T>(), sums.data<T>(), total.data<T>());
    return record(kOp, total, {x}, [x, sums, shape](const Tensor& upstream, const InputGradients& inputs) {
      // Memory that nobody will read again is already in cache.
      Tensor gradient = x.value().unique() ? x.value() : Tensor::empty(x.shape(), x.dtype());
      detail::fm_backward(shape, x.value().data<T>(), sums.data<T>(), upstream.data<T>(), gradient.data<T>());
      inputs.add(0, std::move(gradient));
    });
  });
}

Var dot_interaction(const Var& x) {
  constexpr std::string_view kOp = "dot_interaction";
  const detail::FmShape shape = fields_of(kOp, x);
  return with_floating(kOp, x.dtype(), [&]<class T>() {
    Tensor dots = Tensor::empty({shape.examples, detail::pairs_before(shape.fields)}, x.dtype());
    detail::pair_dots_forward(shape, x.value().data<T>(), dots.data<T>());
    return record(kOp, dots, {x}, [x, shape](const Tensor& upstream, const InputGradients& inputs) {
      Tensor gradient = Tensor::empty(x.shape(), x.dtype());
      detail::pair_dots_backward(shape, x.value().data<T>(), upstream.data<T>(), gradient.data<T>());
      inputs.add(0, std::move(gradient));
    });
  });
}

Var cross_interaction(const Var& first, const Var& x, const Var& weights, const Var& bias) {
  if (first.shape() != x.shape()) {
    fail("cross_interaction: shapes {} and {} differ", to_string(first.shape()), to_string(x.shape()));
  }
  return first * linear(x, weights, bias) + x;
}

}  // namespace shardgrad
