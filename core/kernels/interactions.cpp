#include "shardgrad/core/kernels/interactions.h"

#include <algorithm>
#include <vector>

#include "shardgrad/core/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/interactions.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

// For dot products of pairs, one example's matrices are too small for the product kernels, so each lane of a
// vector takes an example.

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

template <class T>
void fm_forward(FmShape shape, const T* x, T* sums, T* out) {
  std::vector<T> pairs(shape.dim);
  for (Index e = 0; e < shape.examples; ++e, x += shape.fields * shape.dim, sums += shape.dim) {
    for_lanes<T>(shape.dim, [&](auto d, Index j) HWY_ATTR {
      // Each field times the sum of those before it: unlike (Σx)² - Σx², nothing cancels.
      auto sum = hn::Zero(d), products = hn::Zero(d);
      for (Index f = 0; f < shape.fields; ++f) {
        const auto value = hn::LoadU(d, x + f * shape.dim + j);
        products = hn::MulAdd(value, sum, products);
        sum = sum + value;
      }
      hn::StoreU(sum, d, sums + j);
      hn::StoreU(products, d, pairs.data() + j);
    });
    // In column order, because SumOfLanes depends on the vector width.
    T total = 0;
    for (const T pair : pairs) total += pair;
    out[e] = total;
  }
}

template <class T>
void fm_backward(FmShape shape, const T* x, const T* sums, const T* upstream, T* gradient) {
  const Index fields = shape.fields, dim = shape.dim;
  for (Index e = 0; e < shape.examples; ++e, x += fields * dim, gradient += fields * dim, sums += dim) {
    for_lanes<T>(dim, [=](auto d, Index j) HWY_ATTR {
      const auto scale = hn::Set(d, upstream[e]), sum = hn::LoadU(d, sums + j);
      for (Index f = 0; f < fields; ++f) {
        hn::StoreU(scale * (sum - hn::LoadU(d, x + f * dim + j)), d, gradient + f * dim + j);
      }
    });
  }
}

SHARDGRAD_KERNEL_TYPES(fm_forward)
SHARDGRAD_KERNEL_TYPES(fm_backward)
SHARDGRAD_KERNEL_TYPES(pair_dots_forward)
SHARDGRAD_KERNEL_TYPES(pair_dots_backward)

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

SHARDGRAD_EXPORT_KERNEL(fm_forward, (FmShape shape, const T* x, T* sums, T* out), (shape, x, sums, out), void)
SHARDGRAD_EXPORT_KERNEL(fm_backward,
                        (FmShape shape, const T* x, const T* sums, const T* upstream, T* gradient),
                        (shape, x, sums, upstream, gradient), void)
SHARDGRAD_EXPORT_KERNEL(pair_dots_forward, (FmShape shape, const T* x, T* dots), (shape, x, dots), void)
SHARDGRAD_EXPORT_KERNEL(pair_dots_backward, (FmShape shape, const T* x, const T* upstream, T* gradient),
                        (shape, x, upstream, gradient), void)

}  // namespace shardgrad::detail
#endif
