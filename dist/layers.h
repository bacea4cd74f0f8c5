#pragma once

// Layers that own weights. Copies share them.

#include <vector>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/dist/store.h"

namespace shardgrad {

struct DenseOptions {
  Activation activation = Activation::none;
  Initializer initializer = init::glorot();
  bool bias = true;
  double initial_bias = 0;
};

/// [..., inputs] to [..., outputs], with the variables `weights` [inputs, outputs] and `bias`.
class Dense {
 public:
  Dense(const Scope& vars, Index inputs, Index outputs, const DenseOptions& options = {});
  Var operator()(const Var& x) const;

  const Variable& weights() const { return weights_; }
  const std::optional<Variable>& bias() const { return bias_; }

 private:
  Variable weights_;
  std::optional<Variable> bias_;
  Activation activation_;
  std::string name_;
};

struct MlpOptions {
  double dropout = 0;  ///< after each ReLU
  Activation last = Activation::none;
  double last_bias = 0;  ///< its initial value
};

/// Dense layers, named 0, 1, 2..., with ReLU between them. `sizes` starts with the width of the input.
class Mlp {
 public:
  Mlp(const Scope& vars, const std::vector<Index>& sizes, const MlpOptions& options = {});
  Var operator()(Var x) const;

 private:
  std::vector<Dense> layers_;
  MlpOptions options_;
  std::string name_;
};

/// `layer_norm` with the variables `scale` and `shift`.
class LayerNorm {
 public:
  LayerNorm(const Scope& vars, Index width);

  Var operator()(const Var& x) const;

 private:
  Variable scale_, shift_;
  std::string name_;
};

/// For a hand-written loop, as a collective: this rank's part of the mean of all ranks' `values`. Optimizers
/// add the ranks' gradients, so a loss made this way does not depend on the rank count.
Var global_mean(const Communicator& communicator, const Var& values);

/// This rank's part of a term that the loss holds once, such as a penalty on dense weights. Gradients are
/// added over the ranks, so the plain term would count as often as there are ranks.
Var global_penalty(const Communicator& communicator, const Var& penalty);

/// A collective: the exact sum of one number from each rank, such as a `global_mean`, for reporting.
double sum_over_ranks(const Communicator& communicator, double value);

}  // namespace shardgrad
