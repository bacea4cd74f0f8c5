// Ops within segments of axis 0, such as the rows of one query.

#include <algorithm>
#include <cmath>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/kernels/plain_math.h"

namespace shardgrad {
namespace {

class Segments {
 public:
  Segments(std::string_view op, const Var& x, const std::vector<Index>& splits) : splits_(&splits) {
    detail::require_floating(op, x.value());
    detail::check_bags(op, splits, x.shape()[detail::axis_of(op, x.shape(), 0)], {}, x.dtype());
    owners_ = Tensor::empty({splits.back()}, DType::int64);
    for (Index i = 0; i + 1 < std::ssize(splits); ++i)
      std::fill(owners_.data<Index>() + splits[i], owners_.data<Index>() + splits[i + 1], i);
  }

  // For each entry, the sum over its segment.
  Var totals(const Var& x) const { return gather(pool_bags(x, *splits_, {}, Combiner::sum), owners_); }

  // Less the largest of its segment, so that exp cannot overflow.
  Var shifted(const Var& x) const {
    Tensor largest = Tensor::full(x.shape().with(0, std::ssize(*splits_) - 1), -HUGE_VAL, x.dtype());
    const Index width = x.shape().from(1).size();
    with_floating("", x.dtype(), [&]<class T>() {
      const T* next = x.value().data<T>();
      for (const Index owner : owners_.span<Index>()) {
        for (T& most : largest.span<T>().subspan(owner * width, width)) most = std::max(most, *next++);
      }
    });
    return x - gather(largest, owners_);
  }

 private:
  const std::vector<Index>* splits_;
  Tensor owners_;
};

Tensor relevance_for(std::string_view op, const Var& scores, const Tensor& labels) {
  if (scores.value().size() != scores.shape()[0])
    fail("{}: needs one score for each example, not {}", op, to_string(scores.shape()));
  Tensor truth = detail::matching(op, "labels", labels, scores);
  if (sum(truth < Tensor::scalar(0, truth.dtype())).value().item() > 0) fail("{}: a label is negative", op);
  return truth;
}

// Calls visit(higher, lower, 1 / the pairs of their group).
template <class T, class Visit>
void for_each_pair(const Tensor& labels, const std::vector<Index>& splits, Visit visit) {
  const T* truth = labels.data<T>();
  for (std::size_t group = 1; group < splits.size(); ++group) {
    const auto over_pairs = [&](auto body) {
      for (Index i = splits[group - 1]; i < splits[group]; ++i) {
        for (Index j = splits[group - 1]; truth[i] > 0 && j < splits[group]; ++j) {
          if (truth[i] > truth[j]) body(i, j);
        }
      }
    };
    Index pairs = 0;
    over_pairs([&](Index, Index) { ++pairs; });
    over_pairs([&](Index i, Index j) { visit(i, j, 1 / static_cast<T>(pairs)); });
  }
}

}  // namespace

Var segment_softmax(const Var& x, const std::vector<Index>& splits) {
  const Segments segments("segment_softmax", x, splits);
  const Var terms = exp(segments.shifted(x));
  return terms / segments.totals(terms);
}

Var listwise_loss(const Var& scores, const Tensor& labels, const std::vector<Index>& splits) {
  constexpr std::string_view kOp = "listwise_loss";
  const Segments groups(kOp, scores, splits);
  const Var truth = relevance_for(kOp, scores, labels), total = groups.totals(truth),
            shifted = groups.shifted(scores);
  return truth / (total + (total == 0)) * (log(groups.totals(exp(shifted))) - shifted);
}

Var pairwise_loss(const Var& scores, const Tensor& labels, const std::vector<Index>& splits) {
  constexpr std::string_view kOp = "pairwise_loss";
  detail::check_bags(kOp, splits, scores.shape()[detail::axis_of(kOp, scores.shape(), 0)], {},
                     scores.dtype());
  const Tensor truth = relevance_for(kOp, scores, labels);
  return with_floating(kOp, scores.dtype(), [&]<class T>() {
    Tensor losses = Tensor::zeros(scores.shape(), scores.dtype());
    for_each_pair<T>(
        truth, splits, [in = scores.value().data<T>(), out = losses.data<T>()](Index i, Index j, T share) {
          const T gap = in[j] - in[i];
          out[i] += share * (std::max(gap, T{0}) + detail::plain::log1p(detail::plain::exp(-std::abs(gap))));
        });
    return record(kOp, losses, {scores}, [=](const Tensor& upstream, const InputGradients& inputs) {
      Tensor gradient = Tensor::zeros(scores.shape(), scores.dtype());
      for_each_pair<T>(truth, splits,
                       [in = scores.value().data<T>(), up = upstream.data<T>(), out = gradient.data<T>()](
                           Index i, Index j, T share) {
                         const T slope = up[i] * share * detail::plain::sigmoid(in[j] - in[i]);
                         out[i] -= slope;
                         out[j] += slope;
                       });
      inputs.add(0, std::move(gradient));
    });
  });
}

}  // namespace shardgrad
