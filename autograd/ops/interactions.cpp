#include "shardgrad/autograd/ops.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/fm.h"
#include "shardgrad/core/kernels/gemm.h"

namespace shardgrad {
namespace {

detail::FmShape fields_of(std::string_view op, const Var& x) {
  if (x.shape().rank() != 3) fail("{}: needs [examples, fields, dim], not {}", op, to_string(x.shape()));
  return {x.shape()[0], x.shape()[1], x.shape()[2]};
}

template <class T>
Tensor pairwise_dots(detail::FmShape s, const Tensor& x) {
  Tensor dots = Tensor::empty({s.examples, s.fields * (s.fields - 1) / 2}, x.dtype());
  std::vector<T> all(s.fields * s.fields);
  T* next = dots.data<T>();
  for (Index e = 0; e < s.examples; ++e) {
    const detail::Strided<T> vectors{x.data<T>() + e * s.fields * s.dim, s.dim, 1};
    detail::multiply(
        detail::Product<T>{s.fields, s.dim, s.fields, vectors, vectors.transposed(), all.data()});
    for (Index i = 1; i < s.fields; ++i) next = std::copy_n(all.data() + i * s.fields, i, next);
  }
  return dots;
}

template <class T>
Tensor pairwise_dots_gradient(detail::FmShape s, const Tensor& x, const Tensor& upstream) {
  Tensor gradient = Tensor::empty(x.shape(), x.dtype());
  std::vector<T> symmetric(s.fields * s.fields);
  const T* next = upstream.data<T>();
  for (Index e = 0; e < s.examples; ++e) {
    for (Index i = 1; i < s.fields; ++i) {
      for (Index j = 0; j < i; ++j) symmetric[i * s.fields + j] = symmetric[j * s.fields + i] = *next++;
    }
    const Index start = e * s.fields * s.dim;
    detail::multiply(detail::Product<T>{s.fields,
                                        s.fields,
                                        s.dim,
                                        {symmetric.data(), s.fields, 1},
                                        {x.data<T>() + start, s.dim, 1},
                                        gradient.data<T>() + start});
  }
  return gradient;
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
    return record(kOp, pairwise_dots<T>(shape, x.value()), {x},
                  [x, shape](const Tensor& upstream, const InputGradients& inputs) {
                    inputs.add(0, pairwise_dots_gradient<T>(shape, x.value(), upstream));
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
