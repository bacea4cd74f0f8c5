#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/core/precision.h"

namespace shardgrad {
namespace {

using detail::Product;
using detail::Strided;

// `batches` products of [m, k] and [k, n].
struct Sizes {
  Index batches, m, k, n;
  Precision precision = PrecisionScope::current();
};

template <class T>
void multiply(Precision precision, const Product<T>& product) {
  if constexpr (std::is_same_v<T, float>) {
    if (precision == Precision::bf16) return detail::multiply_bf16(product);
  }
  detail::multiply(product);
}

template <class T>
Strided<T> matrix(const Tensor& tensor, Index batch, Index rows, Index columns) {
  return {tensor.data<T>() + batch * rows * columns, columns, 1};
}

template <class T>
void add_operand_gradients(Sizes s, const Var& a, const Var& b, const Tensor& upstream,
                           const InputGradients& inputs) {
  if (inputs.wants(1)) {
    Tensor gradient = Tensor::empty(b.shape(), b.dtype());
    for (Index i = 0; i < s.batches; ++i) {
      multiply(s.precision, Product<T>{s.k, s.m, s.n, matrix<T>(a.value(), i, s.m, s.k).transposed(),
                                       matrix<T>(upstream, i, s.m, s.n), gradient.data<T>() + i * s.k * s.n});
    }
    inputs.add(1, std::move(gradient));
  }
  if (inputs.wants(0)) {
    Tensor gradient = Tensor::empty(a.shape(), a.dtype());
    for (Index i = 0; i < s.batches; ++i) {
      multiply(s.precision, Product<T>{s.m, s.n, s.k, matrix<T>(upstream, i, s.m, s.n),
                                       matrix<T>(b.value(), i, s.k, s.n).transposed(),
                                       gradient.data<T>() + i * s.m * s.k});
    }
    inputs.add(0, std::move(gradient));
  }
}

template <class T>
Var product(std::string_view op, Sizes s, const Var& a, const Var& b, const Var& bias, bool relu) {
  Tensor out = Tensor::empty(a.shape().with(-1, s.n), a.dtype());
  for (Index i = 0; i < s.batches; ++i) {
    multiply(s.precision, Product<T>{s.m, s.k, s.n, matrix<T>(a.value(), i, s.m, s.k),
                                     matrix<T>(b.value(), i, s.k, s.n), out.data<T>() + i * s.m * s.n,
                                     bias.defined() ? bias.value().data<T>() : nullptr, relu});
  }
  return record(
      op, out, {a, b, bias},
      [s, a, b, activation = relu ? out : Tensor()](const Tensor& upstream, const InputGradients& inputs) {
        // Memory that nobody will read again is already in cache.
        Tensor inner = !activation.defined() || upstream.unique()
                           ? upstream
                           : Tensor::empty(upstream.shape(), upstream.dtype());
        if (activation.defined())
          detail::relu_gradient(upstream.data<T>(), activation.data<T>(), inner.size(), inner.data<T>());
        if (inputs.wants(2)) {
          Tensor gradient = Tensor::empty({s.n}, inner.dtype());
          detail::sum_rows(inner.data<T>(), s.m, s.n, gradient.data<T>());
          inputs.add(2, std::move(gradient));
        }
        add_operand_gradients<T>(s, a, b, inner, inputs);
      });
}

Var affine(std::string_view op, const Var& x, const Var& weights, const Var& bias, bool relu) {
  detail::require_same_type(op, x.value(), weights.value());
  if (x.shape().rank() < 1 || weights.shape().rank() != 2 || x.shape()[-1] != weights.shape()[0]) {
    fail("{}: cannot multiply {} by {}", op, to_string(x.shape()), to_string(weights.shape()));
  }
  const Sizes sizes{1, x.shape().before(-1).size(), weights.shape()[0], weights.shape()[1]};
  if (bias.defined() && bias.shape() != Shape{sizes.n}) {
    fail("{}: the bias has shape {}, not [{}]", op, to_string(bias.shape()), sizes.n);
  }
  return with_floating(op, x.dtype(),
                       [&]<class T>() { return product<T>(op, sizes, x, weights, bias, relu); });
}

}  // namespace

Var matmul(const Var& a, const Var& b) { return affine("matmul", a, b, {}, false); }

Var linear(const Var& x, const Var& weights, const Var& bias, Activation activation) {
  return affine("linear", x, weights, bias, activation == Activation::relu);
}

Var matmul(const SparseMatrix& a, const Var& b) {
  return record("sparse_matmul", a.times(b.value()), {b},
                [a](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, a.transposed().times(upstream));
                });
}

Var conv1d(const Var& x, const Var& weights, const Var& bias, const ConvolutionOptions& options) {
  const Shape& shape = weights.shape();
  const auto [before, after, stride, dilation] = options;
  if (x.shape().rank() != 3 || shape.rank() != 3 || x.shape()[2] != shape[1] || shape[0] < 1)
    fail("conv1d: takes [n, positions, inputs] and weights [taps, inputs, outputs], not {} and {}",
         to_string(x.shape()), to_string(shape));
  const Index length = x.shape()[1], room = before + length + after - 1 - (shape[0] - 1) * dilation;
  if (before < 0 || after < 0 || stride < 1 || dilation < 1 || room < 0)
    fail("conv1d: {} taps with a stride of {} and a dilation of {} do not fit {} + {} + {} positions",
         shape[0], stride, dilation, before, length, after);
  const Index positions = room / stride + 1, width = shape[0] * shape[1];
  // All padding reads one position of zeros, which follows the last.
  std::vector<Index> windows;
  for (Index i = 0; i < positions * shape[0]; ++i) {
    const Index place = i / shape[0] * stride + i % shape[0] * dilation - before;
    windows.push_back(place < 0 ? length : std::min(place, length));
  }
  const Var padded = before + after == 0 ? x : concat({x, Tensor::zeros(x.shape().with(1, 1), x.dtype())}, 1);
  const Var inputs = reshape(gather(padded, Tensor::of(windows), 1), {x.shape()[0], positions, width});
  return affine("conv1d", inputs, reshape(weights, {width, shape[2]}), bias, false);
}

Var batched_matmul(const Var& a, const Var& b) {
  constexpr std::string_view kOp = "batched_matmul";
  detail::require_same_type(kOp, a.value(), b.value());
  const Shape &left = a.shape(), &right = b.shape();
  if (left.rank() < 2 || right.rank() < 2 || left[-1] != right[-2]) {
    fail("{}: cannot multiply {} by {}", kOp, to_string(left), to_string(right));
  }
  if (left.before(-2) != right.before(-2)) {
    if (right.rank() == 2) return matmul(a, b);
    const Shape batch = detail::broadcast_shapes(kOp, left.before(-2), right.before(-2));
    const Var whole = broadcast_to(a, batch + left.from(-2));
    return batched_matmul(whole, broadcast_to(b, batch + right.from(-2)));
  }
  const Sizes sizes{left.before(-2).size(), left[-2], left[-1], right[-1]};
  return with_floating(kOp, a.dtype(), [&]<class T>() { return product<T>(kOp, sizes, a, b, {}, false); });
}

}  // namespace shardgrad
