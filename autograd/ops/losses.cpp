#include <cmath>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/autograd/ops/softmax.h"
#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

using detail::matching;

Var weighted(std::string_view op, const Var& losses, const Tensor& weights) {
  return weights.defined() ? losses * matching(op, "weights", weights, losses) : losses;
}

Var entropy_of_classes(std::string_view op, const Var& logits, const Tensor& labels) {
  const Index classes = logits.shape()[-1];
  const detail::Softmax parts(op, logits.value());
  if (labels.size() != parts.shifts.size()) {
    fail("{}: labels of shape {} do not match logits of shape {}", op, to_string(labels.shape()),
         to_string(logits.shape()));
  }
  std::vector<Index> places = labels.cast(DType::int64).to_vector<Index>();
  for (Index row = 0; row < labels.size(); ++row) {
    if (places[row] < 0 || places[row] >= classes)
      fail("{}: label {} is outside {} classes", op, places[row], classes);
    places[row] += row * classes;
  }
  return with_floating(op, logits.dtype(), [&]<class T>() {
    Tensor losses = Tensor::empty(logits.shape().before(-1), logits.dtype());
    for (Index row = 0; row < losses.size(); ++row)
      losses.data<T>()[row] = parts.log_totals.data<T>()[row] -
                              (logits.value().data<T>()[places[row]] - parts.shifts.data<T>()[row]);
    return record(
        op, losses, {logits}, [parts, places](const Tensor& upstream, const InputGradients& inputs) {
          Tensor gradient = (Var(parts.probabilities) * upstream.reshaped(parts.shifts.shape())).value();
          for (Index row = 0; row < upstream.size(); ++row)
            gradient.data<T>()[places[row]] -= upstream.data<T>()[row];
          inputs.add(0, std::move(gradient));
        });
  });
}

}  // namespace

Var sigmoid_cross_entropy(const Var& logits, const Tensor& labels, const Tensor& weights) {
  constexpr std::string_view kOp = "sigmoid_cross_entropy";
  const Tensor truth = matching(kOp, "labels", labels, logits);
  Tensor losses = Tensor::empty(logits.shape(), logits.dtype());
  with_floating(kOp, logits.dtype(), [&]<class T>() {
    std::ranges::transform(logits.value().span<T>(), truth.span<T>(), losses.data<T>(), detail::log_loss<T>);
  });
  const auto backward = [value = logits.value(), truth](const Tensor& upstream,
                                                        const InputGradients& inputs) {
    inputs.add(0, ((sigmoid(value) - truth) * upstream).value());
  };
  return weighted(kOp, record(kOp, losses, {logits}, backward), weights);
}

Var squared_error(const Var& predictions, const Tensor& targets, const Tensor& weights) {
  constexpr std::string_view kOp = "squared_error";
  return weighted(kOp, square(predictions - matching(kOp, "targets", targets, predictions)), weights);
}

Var softmax_cross_entropy(const Var& logits, const Tensor& labels) {
  constexpr std::string_view kOp = "softmax_cross_entropy";
  if (logits.shape().rank() == 0 || logits.shape()[-1] == 0) fail("{}: logits need an axis of classes", kOp);
  if (!is_floating(labels.dtype())) return entropy_of_classes(kOp, logits, labels);
  const Tensor truth = matching(kOp, "probabilities", labels, logits);
  // A class that is ruled out by a logit of minus infinity must not give 0 × ∞.
  return -sum(where(truth, log_softmax(logits), truth) * truth, {-1});
}

}  // namespace shardgrad
