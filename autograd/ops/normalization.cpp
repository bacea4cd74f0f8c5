#include <cmath>
#include <limits>
#include <numeric>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/strided.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

template <class T>
T dot(const T* a, const T* b, Index count) {
  return std::inner_product(a, a + count, b, T{0});
}

template <class T>
void softmax_row(const T* in, const T* mask, Index width, T* out) {
  T largest = -std::numeric_limits<T>::infinity(), total = 0;
  for (Index i = 0; i < width; ++i) {
    if (mask[i] != 0) largest = std::max(largest, in[i]);
  }
  for (Index i = 0; i < width; ++i) total += out[i] = mask[i] != 0 ? std::exp(in[i] - largest) : 0;
  if (total == 0) return;
  for (Index i = 0; i < width; ++i) out[i] /= total;
}

}  // namespace

Var softmax(const Var& x, const Tensor& mask) {
  const Tensor given = mask.defined() ? mask.cast(x.dtype()) : Tensor::scalar(1, x.dtype());
  if (x.shape().rank() == 0 || detail::broadcast_shapes("softmax", x.shape(), given.shape()) != x.shape()) {
    fail("softmax: needs values with an axis and a mask no larger, not {} and {}", to_string(x.shape()),
         to_string(given.shape()));
  }
  const Tensor allowed = detail::broadcast_to(given, x.shape());
  const Index width = x.shape()[-1];
  Tensor y = Tensor::empty(x.shape(), x.dtype());
  with_floating("softmax", x.dtype(), [&]<class T>() {
    for (Index at = 0; at < y.size(); at += width) {
      softmax_row(x.value().data<T>() + at, allowed.data<T>() + at, width, y.data<T>() + at);
    }
  });
  return record("softmax", y, {x}, [y = Var(y)](const Tensor& upstream, const InputGradients& inputs) {
    inputs.add(0, (y * (upstream - sum(upstream * y, {-1}, true))).value());
  });
}

Var layer_norm(const Var& x, const Var& scale, const Var& shift, double epsilon) {
  if (x.shape().rank() == 0 || scale.shape() != x.shape().from(-1) || shift.shape() != scale.shape()) {
    fail("layer_norm: scale {} and shift {} do not match the last axis of {}", to_string(scale.shape()),
         to_string(shift.shape()), to_string(x.shape()));
  }
  const Var centred = x - mean(x, {-1}, true);
  return centred / sqrt(mean(square(centred), {-1}, true) + epsilon) * scale + shift;
}

Var dropout(const Var& x, double rate) {
  if (!(rate >= 0 && rate < 1)) fail("dropout: the rate must be at least 0 and below 1, not {}", rate);
  Tape* tape = Tape::current();
  if (tape == nullptr || rate == 0) return x;
  std::vector<Index> examples(x.shape().rank() == 0 ? 1 : x.shape()[0]);
  std::iota(examples.begin(), examples.end(), tape->first_example());
  std::vector<std::uint32_t> draws(x.value().size());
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
