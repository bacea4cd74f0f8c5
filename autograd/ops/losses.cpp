#include <cmath>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/core/base/logistic.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

// Never broadcasts: [n, 1] against [n] would silently give n × n losses.
Tensor matching(std::string_view op, std::string_view role, const Tensor& given, const Var& x) {
  if (!given.defined() || given.size() != x.value().size()) {
    fail("{}: {} of shape {} do not match values of shape {}", op, role, to_string(given.shape()),
         to_string(x.shape()));
  }
  return given.cast(x.dtype()).reshaped(x.shape());
}

Var weighted(std::string_view op, const Var& losses, const Tensor& weights) {
  return weights.defined() ? losses * matching(op, "weights", weights, losses) : losses;
}

Tensor class_probabilities(std::string_view op, const Var& logits, const Tensor& labels) {
  if (is_floating(labels.dtype())) return matching(op, "probabilities", labels, logits);
  const Index classes = logits.shape()[-1];
  if (labels.size() != logits.shape().before(-1).size()) {
    fail("{}: labels of shape {} do not match logits of shape {}", op, to_string(labels.shape()),
         to_string(logits.shape()));
  }
  const Tensor numbers = labels.cast(DType::int64);
  Tensor one_hot = Tensor::zeros(logits.shape());
  for (Index i = 0; i < numbers.size(); ++i) {
    const Index label = numbers.data<Index>()[i];
    if (label < 0 || label >= classes) fail("{}: label {} is outside {} classes", op, label, classes);
    one_hot.data<float>()[i * classes + label] = 1;
  }
  return one_hot.cast(logits.dtype());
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
  const Tensor truth = class_probabilities(kOp, logits, labels);
  const Index classes = logits.shape()[-1];
  Tensor losses = Tensor::zeros(logits.shape().before(-1), logits.dtype());
  with_floating(kOp, logits.dtype(), [&]<class T>() {
    for (Index row = 0; row < losses.size(); ++row) {
      const T *in = logits.value().data<T>() + row * classes, *share = truth.data<T>() + row * classes;
      const T largest = *std::max_element(in, in + classes);
      T total = 0;
      for (Index i = 0; i < classes; ++i) total += std::exp(in[i] - largest);
      const T log_total = std::log(total);
      T& loss = losses.data<T>()[row];
      // A class that is ruled out by a logit of minus infinity must not give 0 × ∞.
      for (Index i = 0; i < classes; ++i)
        loss += share[i] == 0 ? 0 : share[i] * (log_total - (in[i] - largest));
    }
  });
  return record(kOp, losses, {logits},
                [value = logits.value(), truth](const Tensor& upstream, const InputGradients& inputs) {
                  const Var slope = softmax(value) * sum(truth, {-1}, true) - truth;
                  inputs.add(0, (slope * upstream.reshaped(value.shape().with(-1, 1))).value());
                });
}

}  // namespace shardgrad
