#include <cmath>
#include <limits>
#include <numeric>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/normalize.h"

namespace shardgrad {
namespace {

template <class T>
T dot(const T* a, const T* b, Index count) {
  return std::inner_product(a, a + count, b, T{0});
}

}  // namespace

Var layer_norm(const Var& x, const Var& scale, const Var& shift, double epsilon) {
  if (x.shape().rank() == 0 || scale.shape() != x.shape().from(-1) || shift.shape() != scale.shape()) {
    fail("layer_norm: scale {} and shift {} do not match the last axis of {}", to_string(scale.shape()),
         to_string(shift.shape()), to_string(x.shape()));
  }
  constexpr std::string_view kOp = "layer_norm";
  detail::require_same_type(kOp, x.value(), scale.value());
  detail::require_same_type(kOp, x.value(), shift.value());
  return with_floating(kOp, x.dtype(), [&]<class T>() {
    Tensor y = Tensor::empty(x.shape(), x.dtype());
    Tensor moments = Tensor::empty(x.shape().with(-1, 2), x.dtype());
    const detail::NormRows<T> rows{moments.size() / 2, x.shape()[-1], x.value().data<T>(),
                                   scale.value().data<T>(), moments.data<T>()};
    detail::layer_norm_forward(rows, shift.value().data<T>(), epsilon, y.data<T>());
    return record(kOp, y, {x, scale, shift},
                  [rows, x, scale, moments](const Tensor& upstream, const InputGradients& inputs) {
                    Tensor of_x = Tensor::empty(x.shape(), x.dtype());
                    Tensor of_scale = Tensor::zeros(scale.shape(), x.dtype()), of_shift = of_scale.clone();
                    detail::layer_norm_backward(rows, upstream.data<T>(), of_x.data<T>(), of_scale.data<T>(),
                                                of_shift.data<T>());
                    inputs.add(0, std::move(of_x));
                    inputs.add(1, std::move(of_scale));
                    inputs.add(2, std::move(of_shift));
                  });
  });
}

Var rms_norm(const Var& x, const Var& scale, double epsilon) {
  if (x.shape().rank() == 0 || scale.shape() != x.shape().from(-1))
    fail("rms_norm: scale {} does not match the last axis of {}", to_string(scale.shape()),
         to_string(x.shape()));
  return x / sqrt(mean(square(x), {-1}, true) + epsilon) * scale;
}

Var l2_normalize(const Var& x, double least_norm) {
  constexpr std::string_view kOp = "l2_normalize";
  detail::axis_of(kOp, x.shape(), -1);
  return with_floating(kOp, x.dtype(), [&]<class T>() {
    Tensor y = Tensor::empty(x.shape(), x.dtype());
    Tensor squares = Tensor::empty(x.shape().with(-1, 1), x.dtype());
    const detail::UnitRows<T> rows{squares.size(), x.shape()[-1], x.value().data<T>(),
                                   static_cast<T>(least_norm * least_norm), squares.data<T>()};
    detail::l2_normalize_forward(rows, y.data<T>());
    return record(kOp, y, {x}, [rows, x, squares](const Tensor& upstream, const InputGradients& inputs) {
      Tensor of_x = Tensor::empty(x.shape(), x.dtype());
      detail::l2_normalize_backward(rows, upstream.data<T>(), of_x.data<T>());
      inputs.add(0, std::move(of_x));
    });
  });
}

Var dropout(const Var& x, double rate) {
  if (!(rate >= 0 && rate < 1)) fail("dropout: the rate must be at least 0 and below 1, not {}", rate);
  Tape* tape = Tape::current();
  if (tape == nullptr || rate == 0) return x;
  std::vector<Index> examples(x.shape().rank() == 0 ? 1 : x.shape()[0]);
  std::iota(examples.begin(), examples.end(), tape->first_example());
  Tensor words = Tensor::empty(x.shape(), DType::int32);
  const std::span draws(reinterpret_cast<std::uint32_t*>(words.bytes()), words.size());
  tape->next_random().fill(examples, draws);
  Tensor factors = Tensor::empty(x.shape(), x.dtype());
  with_floating("dropout", x.dtype(), [&]<class T>() {
    std::ranges::transform(
        draws, factors.data<T>(),
        [threshold = static_cast<std::uint32_t>(rate * 0x1p32),
         kept = static_cast<T>(1 / (1 - rate))](std::uint32_t draw) { return draw < threshold ? 0 : kept; });
  });
  return x * factors;
}

Var clip_rows_by_norm(const Var& x, double max_norm) {
  constexpr std::string_view kOp = "clip_rows_by_norm";
  if (!(max_norm > 0)) fail("{}: max_norm must be positive, not {}", kOp, max_norm);
  if (x.shape().rank() == 0) fail("{}: a scalar has no rows", kOp);
  const Index width = x.shape().from(1).size();
  return with_floating(kOp, x.dtype(), [&]<class T>() {
    // Calls clip(offset, squared norm, factor) for each row that is too long.
    const auto for_long_rows = [=](auto clip) {
      const T* in = x.value().data<T>();
      for (Index at = 0; at < x.value().size(); at += width) {
        const T squares = dot(in + at, in + at, width);
        if (std::sqrt(squares) > max_norm) clip(at, squares, static_cast<T>(max_norm) / std::sqrt(squares));
      }
    };
    Tensor y = x.value().clone();
    for_long_rows([width, out = y.data<T>()](Index at, T, T factor) {
      for (Index i = at; i < at + width; ++i) out[i] *= factor;
    });
    return record(kOp, y, {x}, [=](const Tensor& upstream, const InputGradients& inputs) {
      Tensor gradient = upstream.clone();
      for_long_rows(
          [width, in = x.value().data<T>(), out = gradient.data<T>()](Index at, T squares, T factor) {
            const T along = dot(out + at, in + at, width) / squares;
            for (Index i = at; i < at + width; ++i) out[i] = factor * (out[i] - along * in[i]);
          });
      inputs.add(0, std::move(gradient));
    });
  });
}

}  // namespace shardgrad
