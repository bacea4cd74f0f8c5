#include "shardgrad/dist/layers.h"

#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/core/error.h"
#include "shardgrad/dist/comm/block_scope.h"
#include "shardgrad/dist/comm/call_name.h"

namespace shardgrad {

Dense::Dense(const Scope& vars, Index inputs, Index outputs, const DenseOptions& options)
    : weights_(vars.variable("weights", {inputs, outputs}, {.initializer = options.initializer})),
      activation_(options.activation),
      name_(vars.path()) {
  if (options.bias) bias_ = vars.variable("bias", {outputs}, {.initializer = options.initial_bias});
}

Var Dense::operator()(const Var& x) const {
  detail::require_width("Dense", name_, x.value(), weights_.shape()[0]);
  const LayerScope layer(name_);
  const Var weights = weights_;  // before the bias on every rank: reading a sharded variable is a collective
  return linear(x, weights, bias_ ? Var(*bias_) : Var(), activation_);
}

Mlp::Mlp(const Scope& vars, const std::vector<Index>& sizes, const MlpOptions& options)
    : options_(options), name_(vars.path()) {
  if (sizes.size() < 2) fail("Mlp '{}': needs the input's width and at least one layer's", vars.path());
  for (std::size_t i = 0; i + 1 < sizes.size(); ++i) {
    layers_.emplace_back(vars / std::to_string(i), sizes[i], sizes[i + 1],
                         i + 2 < sizes.size()
                             ? DenseOptions{.activation = Activation::relu}
                             : DenseOptions{.activation = options.last, .initial_bias = options.last_bias});
  }
}

Var Mlp::operator()(Var x) const {
  const LayerScope whole(name_);
  for (const Dense& layer : layers_) {
    x = layer(x);
    if (&layer != &layers_.back() || options_.last == Activation::relu) x = dropout(x, options_.dropout);
  }
  return x;
}

LayerNorm::LayerNorm(const Scope& vars, Index width)
    : scale_(vars.variable("scale", {width}, {.initializer = 1})),
      shift_(vars.variable("shift", {width})),
      name_(vars.path()) {}

Var LayerNorm::operator()(const Var& x) const {
  detail::require_width("LayerNorm", name_, x.value(), scale_.shape()[0]);
  const LayerScope layer(name_);
  const Var scale = scale_;
  return layer_norm(x, scale, shift_);
}

Var global_mean(const Communicator& communicator, const Var& values) {
  const detail::CallName call("global_mean");
  return sum(values) / static_cast<double>(std::max<Index>(1, communicator.sum(values.value().size())));
}

Var global_penalty(const Communicator& communicator, const Var& penalty) {
  if (detail::current_block != nullptr)
    fail(
        "global_penalty is not for a block, where the step takes the mean: add the plain penalty to each "
        "example's loss");
  return sum(penalty) * (communicator.rank() == 0 ? 1 : 0);
}

double sum_over_ranks(const Communicator& communicator, double value) {
  const detail::CallName call("sum_over_ranks");
  detail::ExactSum total;
  total.add(value);
  communicator.sum(total.words());
  return total.value();
}

}  // namespace shardgrad
