#include <cmath>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

template <class T>
struct Pooling {
  Tensor rows, weights;
  std::vector<Index> splits;
  Combiner combiner;
  Index width = rows.shape().from(1).size();

  Index bags() const { return std::ssize(splits) - 1; }

  T scale(Index bag) const {
    if (combiner == Combiner::sum) return 1;
    T total = 0;
    for (const T weight : weights.span<T>().subspan(splits[bag], splits[bag + 1] - splits[bag])) {
      total += combiner == Combiner::mean ? weight : weight * weight;
    }
    return total == 0 ? 0 : 1 / (combiner == Combiner::mean ? total : std::sqrt(total));
  }

  Tensor forward() const {
    Tensor pooled = Tensor::zeros(rows.shape().with(0, bags()), rows.dtype());
    const T *in = rows.data<T>(), *weight = weights.data<T>();
    T* out = pooled.data<T>();
    for (Index bag = 0; bag < bags(); ++bag, out += width) {
      const T factor = scale(bag);
      for (Index entry = splits[bag]; entry < splits[bag + 1]; ++entry) {
        for (Index i = 0; i < width; ++i) out[i] += factor * weight[entry] * in[entry * width + i];
      }
    }
    return pooled;
  }

  Tensor row_gradient(const Tensor& upstream) const {
    Tensor gradient = Tensor::empty(rows.shape(), rows.dtype());
    const T *up = upstream.data<T>(), *weight = weights.data<T>();
    T* out = gradient.data<T>();
    for (Index bag = 0; bag < bags(); ++bag, up += width) {
      const T factor = scale(bag);
      for (Index entry = splits[bag]; entry < splits[bag + 1]; ++entry) {
        for (Index i = 0; i < width; ++i) out[entry * width + i] = factor * weight[entry] * up[i];
      }
    }
    return gradient;
  }

  Tensor weight_gradient(const Tensor& upstream, const Tensor& pooled) const {
    Tensor gradient = Tensor::zeros(weights.shape(), weights.dtype());
    const T *up = upstream.data<T>(), *result = pooled.data<T>(), *in = rows.data<T>(),
            *weight = weights.data<T>();
    T* out = gradient.data<T>();
    for (Index bag = 0; bag < bags(); ++bag, up += width, result += width) {
      const T factor = scale(bag);
      for (Index entry = splits[bag]; entry < splits[bag + 1]; ++entry) {
        const T divisor_slope = combiner == Combiner::sum    ? 0
                                : combiner == Combiner::mean ? 1
                                                             : weight[entry] * factor;
        for (Index i = 0; i < width; ++i)
          out[entry] += up[i] * factor * (in[entry * width + i] - divisor_slope * result[i]);
      }
    }
    return gradient;
  }
};

}  // namespace

void detail::check_bags(std::string_view op, const std::vector<Index>& splits, Index entries,
                        const Var& weights, DType dtype) {
  if (splits.empty() || splits.front() != 0 || splits.back() != entries || !std::ranges::is_sorted(splits)) {
    fail("{}: splits must rise from 0 to the {} entries", op, entries);
  }
  if (weights.defined() && (weights.shape() != Shape{entries} || weights.dtype() != dtype)) {
    fail("{}: weights must be {} [{}], not {} {}", op, to_string(dtype), entries, to_string(weights.dtype()),
         to_string(weights.shape()));
  }
}

Var pool_bags(const Var& rows, const std::vector<Index>& splits, const Var& weights, Combiner combiner) {
  constexpr std::string_view kOp = "pool_bags";
  if (rows.shape().rank() == 0) fail("{}: a scalar has no rows", kOp);
  const Index entries = rows.shape()[0];
  detail::check_bags(kOp, splits, entries, weights, rows.dtype());
  return with_floating(kOp, rows.dtype(), [&]<class T>() {
    const Pooling<T> pooling{rows.value(),
                             weights.defined() ? weights.value() : Tensor::full({entries}, 1, rows.dtype()),
                             splits, combiner};
    const Tensor pooled = pooling.forward();
    return record(kOp, pooled, {rows, weights},
                  [pooling, pooled](const Tensor& upstream, const InputGradients& inputs) {
                    if (inputs.wants(0)) inputs.add(0, pooling.row_gradient(upstream));
                    if (inputs.wants(1)) inputs.add(1, pooling.weight_gradient(upstream, pooled));
                  });
  });
}

}  // namespace shardgrad
