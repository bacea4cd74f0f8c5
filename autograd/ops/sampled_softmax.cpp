// With P the softmax over the negatives alone, and x the log of their sum over the target's term:
//
//     loss = log(1 + eˣ)      g = upstream · sigmoid(x)
//     of the queries: g (P negatives - targets)
//     of the targets: -g queries
//     of the negatives: Pᵀ g queries
//
// So P is the only [n, m] matrix, and is written once. P negatives is taken while its rows are still in
// cache.

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/core/kernels/normalize.h"
#include "shardgrad/core/kernels/plain_math.h"

namespace shardgrad {
namespace {

constexpr std::string_view kSampledSoftmax = "sampled_softmax_loss";
constexpr Index kRowsInCache = 96;

template <class T>
detail::Strided<T> rows_of(const Tensor& matrix) {
  return {matrix.data<T>(), matrix.shape()[1], 1};
}

template <class T>
Var sampled_losses(const Var& queries, const Var& targets, const Var& negatives, const Tensor& log_weights,
                   std::span<const Index> hits) {
  using Product = detail::Product<T>;
  const Index n = queries.shape()[0], m = negatives.shape()[0], dim = queries.shape()[1];
  const DType dtype = queries.dtype();
  const Tensor own_logits = sum(stop_gradient(queries) * targets.value(), {-1}).value();
  Tensor shares = Tensor::empty({n, m}, dtype);
  Tensor mean_negatives = Tensor::empty({n, dim}, dtype);
  std::vector<T> shifts(n), log_totals(n);
  for (Index first = 0; first < n; first += kRowsInCache) {
    const Index rows = std::min(kRowsInCache, n - first);
    T* p = shares.data<T>() + first * m;
    detail::multiply(Product{rows,
                             dim,
                             m,
                             {queries.value().data<T>() + first * dim, dim, 1},
                             rows_of<T>(negatives.value()).transposed(),
                             p,
                             log_weights.data<T>()});
    for (Index i = 0; i < rows; ++i) {
      const Index hit = hits[first + i];
      if (hit < -1 || hit >= m) fail("{}: hit {} is outside {} negatives", kSampledSoftmax, hit, m);
      if (hit >= 0) p[i * m + hit] = -std::numeric_limits<T>::infinity();
    }
    detail::softmax_forward<T>({rows, m, p, nullptr, p, &shifts[first], &log_totals[first]});
    detail::multiply(Product{
        rows, m, dim, {p, m, 1}, rows_of<T>(negatives.value()), mean_negatives.data<T>() + first * dim});
  }

  Tensor losses = Tensor::empty({n}, dtype), slopes = Tensor::empty({n, 1}, dtype);
  for (Index i = 0; i < n; ++i) {
    const T x = shifts[i] - own_logits.data<T>()[i] + log_totals[i];
    losses.data<T>()[i] =
        detail::plain::larger(T{0}, x) + detail::plain::log1p(detail::plain::exp(-std::abs(x)));
    slopes.data<T>()[i] = detail::plain::sigmoid(x);
  }

  return record(kSampledSoftmax, losses, {queries, targets, negatives},
                [=](const Tensor& upstream, const InputGradients& inputs) {
                  const Var g = Var(slopes) * upstream.reshaped({n, 1});
                  const Var scaled_queries = g * queries.value();
                  Tensor of_negatives = Tensor::empty({m, dim}, dtype);
                  detail::multiply(Product{m, n, dim, rows_of<T>(shares).transposed(),
                                           rows_of<T>(scaled_queries.value()), of_negatives.data<T>()});
                  inputs.add(0, (g * (Var(mean_negatives) - targets.value())).value());
                  inputs.add(1, (-scaled_queries).value());
                  inputs.add(2, std::move(of_negatives));
                });
}

}  // namespace

Var sampled_softmax_loss(const Var& queries, const Var& targets, const Var& negatives,
                         const Tensor& log_weights, const Tensor& hits) {
  detail::require_same_type(kSampledSoftmax, queries.value(), targets.value());
  detail::require_same_type(kSampledSoftmax, queries.value(), negatives.value());
  const Shape &asked = queries.shape(), &drawn = negatives.shape();
  if (asked.rank() != 2 || targets.shape() != asked || drawn.rank() != 2 || drawn[1] != asked[1] ||
      drawn[0] == 0 || log_weights.shape() != drawn.before(1) || hits.shape() != asked.before(1)) {
    fail(
        "{}: takes queries [n, dim], targets [n, dim], negatives [m, dim], log weights [m] and hits [n], but "
        "was given {}, {}, {}, {} and {}",
        kSampledSoftmax, to_string(asked), to_string(targets.shape()), to_string(drawn),
        to_string(log_weights.shape()), to_string(hits.shape()));
  }
  const Tensor places = hits.cast(DType::int64);
  return with_floating(kSampledSoftmax, queries.dtype(), [&]<class T>() {
    return sampled_losses<T>(queries, targets, negatives, log_weights.cast(queries.dtype()),
                             places.span<Index>());
  });
}

}  // namespace shardgrad
