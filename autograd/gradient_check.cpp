#include "shardgrad/autograd/gradient_check.h"

#include <cmath>

#include "shardgrad/autograd/ops.h"

namespace shardgrad {
namespace {

constexpr double kStep = 1e-6;

// Random weights, because a plain sum would hide errors that cancel, as all of softmax's do.
Var weighted_total(const Var& output) {
  Tensor weights = Tensor::empty(output.shape(), DType::float64);
  for (Index i = 0; i < weights.size(); ++i) weights.data<double>()[i] = 0.5 + Random(1).uniform(i);
  return sum(output * weights);
}

}  // namespace

double gradient_error(const Differentiable& function, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> point, gradients;
  point.reserve(inputs.size());
  for (const Tensor& input : inputs) point.push_back(input.cast(DType::float64).clone());
  {
    Tape tape{Random()};
    std::vector<Var> watched;
    watched.reserve(point.size());
    for (const Tensor& input : point) watched.push_back(tape.watch(input));
    tape.backward(weighted_total(function(watched)));
    for (const Var& input : watched) gradients.push_back(tape.gradient(input).clone());
  }
  const auto evaluate = [&] {
    const Tape same_random_draws{Random()};
    return weighted_total(function({point.begin(), point.end()})).value().item();
  };
  double worst = 0;
  for (std::size_t input = 0; input < point.size(); ++input) {
    for (Index i = 0; i < point[input].size(); ++i) {
      double& value = point[input].data<double>()[i];
      const double original = value;
      value = original + kStep;
      const double above = evaluate();
      value = original - kStep;
      const double slope = (above - evaluate()) / (2 * kStep);
      value = original;
      const double error =
          std::abs(gradients[input].data<double>()[i] - slope) / std::max(1.0, std::abs(slope));
      worst = std::isfinite(error) ? std::max(worst, error) : HUGE_VAL;
    }
  }
  return worst;
}

}  // namespace shardgrad
