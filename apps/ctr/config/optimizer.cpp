#include "shardgrad/apps/ctr/config/optimizer.h"

namespace shardgrad::ctr::detail {
namespace {

Rule make_rule(const TrainConfig::Training& training, RuleName name, double rate, double accumulator) {
  switch (name) {
    case RuleName::sgd:
      return Sgd{rate};
    case RuleName::momentum:
    case RuleName::nesterov:
      return Momentum{rate, *training.momentum, name == RuleName::nesterov};
    case RuleName::adagrad:
      return Adagrad{rate, accumulator};
    case RuleName::rowwise_adagrad:
      return RowwiseAdagrad{rate, accumulator};
    case RuleName::adamw:
      return AdamW{rate, *training.weight_decay};
    case RuleName::ftrl:
      return Ftrl{rate, accumulator, *training.l1};
    case RuleName::adam:
      break;
  }
  return Adam{rate};
}

Schedule decay_of(const TrainConfig::Training& training) {
  if (*training.schedule == ScheduleName::cosine) return cosine_decay(training.schedule_steps.value());
  if (*training.schedule == ScheduleName::step) return step_decay(training.schedule_steps.value(), 0.5);
  return {};
}

}  // namespace

Index slots_per_weight(const TrainConfig::Training& training, Weights weights) {
  const RuleName name = training.optimizer.value();
  const Rule rule =
      make_rule(training, weights == Weights::dense ? training.dense_optimizer.value_or(name) : name, 1, 1);
  return std::ranges::count(rule.slots(), false, &Slot::per_row);
}

Optimizer make_optimizer(const TrainConfig::Training& training, const VariableStore& store) {
  const RuleName name = training.optimizer.value();
  const double rate = training.lr.value();
  const double accumulator = training.initial_accumulator.value();
  const Rule dense =
      make_rule(training, training.dense_optimizer.value_or(name), training.dense_lr.value_or(rate),
                training.dense_initial_accumulator.value_or(accumulator));
  return Optimizer(store, make_rule(training, name, rate, accumulator),
                   {.schedule = warm_up(*training.warmup_steps, decay_of(training)),
                    .clip_norm = *training.clip_norm,
                    .l2 = training.l2.value_or(0),
                    .groups = {{&AnyVariable::is_replicated, dense, *training.dense_l2}}});
}

}  // namespace shardgrad::ctr::detail
