#pragma once

#include "shardgrad/dist/store.h"

namespace shardgrad {

/// A variable that follows the training data without a gradient, such as a running mean. Every rank holds it,
/// and it is saved like any other. Copies share it.
class RunningState {
 public:
  /// Gives the state after one observation, from those two alone.
  using Update = std::function<Tensor(const Tensor& state, const Tensor& observed)>;

  RunningState(const Scope& vars, std::string_view name, const Tensor& initial, Update update);

  /// All blocks of a step see the same.
  Tensor value() const;

  /// When the step is done, the state takes in the observations of all blocks, in block order. It does
  /// nothing unless `is_learning`. Outside a block it is a collective, and takes in those of all ranks at
  /// once.
  void observe(const Tensor& observed) const;

  /// Whether this thread has a tape, and the state is not frozen.
  bool is_learning() const;

 private:
  std::shared_ptr<detail::Store> store_;
  Variable variable_;
};

struct BatchNormOptions {
  double momentum = 0.1;  ///< the weight of a block in the running statistics; less for one of under 32 rows
  double epsilon = 1e-5;
};

/// Standardises each position of the last axis, and then applies the variables `scale` and `shift`. Training
/// uses the block's mean and variance. Scoring uses the running ones in `statistics`, so that a row's score
/// does not depend on its neighbours.
class BatchNorm {
 public:
  BatchNorm(const Scope& vars, Index width, const BatchNormOptions& options = {});

  Var operator()(const Var& x) const;

 private:
  std::string name_;
  BatchNormOptions options_;
  Variable scale_, shift_;
  RunningState statistics_;  // the means above the variances
};

}  // namespace shardgrad
