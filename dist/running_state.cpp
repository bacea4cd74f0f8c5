#include "shardgrad/dist/running_state.h"

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/error.h"
#include "shardgrad/dist/comm/block_scope.h"
#include "shardgrad/dist/exchange/observations.h"

namespace shardgrad {
namespace {

Variable replicated_variable(const Scope& vars, std::string_view name, const Tensor& initial) {
  const Partitioner usual = std::exchange(vars.state()->default_partitioner, {});
  try {
    const Variable variable = vars.variable(
        name, initial.shape(), {.initializer = initial, .dtype = initial.dtype(), .trainable = false});
    vars.state()->default_partitioner = usual;
    return variable;
  } catch (...) {
    vars.state()->default_partitioner = usual;
    throw;
  }
}

// A block's means, variances, and its weight in a third row.
Tensor moved_towards(const Tensor& statistics, const Tensor& block) {
  return (statistics + (Var(block.rows(0, 2)) - statistics) * block.rows(2, 3)).value();
}

}  // namespace

RunningState::RunningState(const Scope& vars, std::string_view name, const Tensor& initial, Update update)
    : store_(vars.state()), variable_(replicated_variable(vars, name, initial)) {
  if (!update) fail("state '{}' needs an update", variable_.name());
  variable_.table()->about.next_state = std::move(update);
}

Tensor RunningState::value() const { return Var(variable_).value(); }

bool RunningState::is_learning() const {
  return Tape::current() != nullptr && variable_.table()->about.next_state;
}

void RunningState::observe(const Tensor& observed) const {
  if (!is_learning()) return;
  if (!observed.defined()) fail("state '{}': the observation is undefined", variable_.name());
  const std::vector<detail::Observation> one{{variable_.table().get(), observed.clone()}};
  if (detail::current_block == nullptr) return detail::NextStates(*store_, {&one, 1}).store();
  if (detail::current_block->observations != nullptr)
    detail::current_block->observations->push_back(one.front());
}

BatchNorm::BatchNorm(const Scope& vars, Index width, const BatchNormOptions& options)
    : name_(vars.path()),
      options_(options),
      scale_(vars.variable("scale", {width}, {.initializer = 1})),
      shift_(vars.variable("shift", {width})),
      statistics_(vars, "statistics",
                  concat({Tensor::zeros({1, width}), Tensor::full({1, width}, 1)}, 0).value(),
                  moved_towards) {
  if (!(options.momentum > 0 && options.momentum <= 1 && options.epsilon > 0))
    fail("BatchNorm '{}': the momentum must be above 0 and at most 1, and epsilon positive", name_);
}

Var BatchNorm::operator()(const Var& x) const {
  constexpr double kRowsOfFullWeight = 32;
  const Index width = scale_.shape()[0];
  detail::require_width("BatchNorm", name_, x.value(), width);
  const LayerScope layer(name_);
  const Var scale = scale_, shift = shift_;
  const auto scaled = [&](const Var& centred, const Var& variance) {
    return reshape(centred * (scale / sqrt(variance + options_.epsilon)) + shift, x.shape());
  };
  const Var rows = reshape(x, {x.shape().before(-1).size(), width});
  const auto count = static_cast<double>(rows.shape()[0]);
  // One row has no variance.
  if (!statistics_.is_learning() || count < 2) {
    const Tensor running = statistics_.value();
    statistics_.observe(Tensor::zeros({3, width}));
    return scaled(rows - running.rows(0, 1), running.rows(1, 2));
  }
  const Var centre = mean(rows, {0}, true);
  const Var centred = rows - centre;
  const Var variance = mean(square(centred), {0}, true);
  const Tensor weight =
      Tensor::full({1, width}, options_.momentum * std::min(1.0, count / kRowsOfFullWeight));
  statistics_.observe(
      concat({centre.value(), stop_gradient(variance) * (count / (count - 1)), weight}, 0).value());
  return scaled(centred, variance);
}

}  // namespace shardgrad
