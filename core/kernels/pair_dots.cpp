// One example's matrices are too small for the product kernels, so each lane of a vector takes an example.

#include "shardgrad/core/kernels/pair_dots.h"

#include <algorithm>

#include "shardgrad/core/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/pair_dots.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

// Enough to hide the latency of each.
constexpr int kSumsAtOnce = 8;

// Some examples of a matrix [examples, columns], turned so that each column is one vector.
template <class T>
class Turned {
 public:
  static constexpr Index kExamples = hn::MaxLanes(hn::ScalableTag<T>());

  Turned(Index columns, Index spare_columns)
      : columns_(columns),
        memory_(Tensor::zeros({columns + spare_columns, kExamples}, dtype_of<T>)),
        first_(memory_.data<T>()) {}

  T* column(Index number) const { return first_ + number * kExamples; }

  void read(const T* matrix, Index first, Index count) const {
    transpose(matrix + first * columns_, columns_, count, columns_, column(0), kExamples);
  }
  void write(T* matrix, Index first, Index count) const {
    transpose(column(0), kExamples, columns_, count, matrix + first * columns_, columns_);
  }

 private:
  Index columns_;
  Tensor memory_;
  T* first_;
};

struct Axis {
  Index size, stride;
};

// In vectors, out[s] = the sum over t of factors[t] * others[t * terms.stride + s * sums.stride]. It rounds
// the number of sums up to `kSumsAtOnce`, so `others` and `out` need spare columns.
template <class T>
void weighted_sums(const T* factors, const T* others, Axis terms, Axis sums, T* out) {
  const hn::ScalableTag<T> d;
  constexpr Index kVector = Turned<T>::kExamples;
  for (Index first = 0; first < sums.size; first += kSumsAtOnce) {
    hn::Vec<decltype(d)> sum[kSumsAtOnce];
#pragma GCC unroll 8
    for (auto& each : sum) each = hn::Zero(d);
    for (Index t = 0; t < terms.size; ++t) {
      const auto factor = hn::Load(d, factors + t * kVector);
      const T* other = others + (t * terms.stride + first * sums.stride) * kVector;
#pragma GCC unroll 8
      for (int s = 0; s < kSumsAtOnce; ++s)
        sum[s] = hn::MulAdd(factor, hn::Load(d, other + s * sums.stride * kVector), sum[s]);
    }
#pragma GCC unroll 8
    for (int s = 0; s < kSumsAtOnce; ++s)
      hn::Store(activated(d, sum[s], false), d, out + (first + s) * kVector);
  }
}

}  // namespace

template <class T>
void pair_dots_forward(FmShape shape, const T* x, T* dots) {
  const auto [examples, fields, dim] = shape;
  const Turned<T> vectors(fields * dim, kSumsAtOnce * dim), products(pairs_before(fields), kSumsAtOnce);
  for (Index first = 0; first < examples; first += Turned<T>::kExamples) {
    const Index count = std::min(Turned<T>::kExamples, examples - first);
    vectors.read(x, first, count);
    for (Index i = 1; i < fields; ++i)
      weighted_sums(vectors.column(i * dim), vectors.column(0), {dim, 1}, {i, dim},
                    products.column(pairs_before(i)));
    products.write(dots, first, count);
  }
}

template <class T>
void pair_dots_backward(FmShape shape, const T* x, const T* upstream, T* gradient) {
  const auto [examples, fields, dim] = shape;
  const hn::ScalableTag<T> d;
  const Turned<T> vectors(fields * dim, kSumsAtOnce), of_vectors(fields * dim, kSumsAtOnce);
  const Turned<T> of_pairs(pairs_before(fields), 0), factors(fields, 0);
  for (Index first = 0; first < examples; first += Turned<T>::kExamples) {
    const Index count = std::min(Turned<T>::kExamples, examples - first);
    vectors.read(x, first, count);
    of_pairs.read(upstream, first, count);
    for (Index i = 0; i < fields; ++i) {
      for (Index j = 0; j < fields; ++j) {
        const Index pair = pairs_before(std::max(i, j)) + std::min(i, j);
        hn::Store(i == j ? hn::Zero(d) : hn::Load(d, of_pairs.column(pair)), d, factors.column(j));
      }
      weighted_sums(factors.column(0), vectors.column(0), {fields, dim}, {dim, 1},
                    of_vectors.column(i * dim));
    }
    of_vectors.write(gradient, first, count);
  }
}

SHARDGRAD_KERNEL_TYPES(pair_dots_forward)
SHARDGRAD_KERNEL_TYPES(pair_dots_backward)

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

SHARDGRAD_EXPORT_KERNEL(pair_dots_forward, (FmShape shape, const T* x, T* dots), (shape, x, dots), void)
SHARDGRAD_EXPORT_KERNEL(pair_dots_backward, (FmShape shape, const T* x, const T* upstream, T* gradient),
                        (shape, x, upstream, gradient), void)

}  // namespace shardgrad::detail
#endif
