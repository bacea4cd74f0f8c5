#include "shardgrad/apps/ctr/config/optimizer.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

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
      return Ftrl{
          .rate = rate, .initial_accumulator = accumulator, .l1 = *training.l1, .keeps_initial_values = true};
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

void require_match(const VariableStore& store, const std::string& pattern, std::string_view given_by) {
  using namespace shardgrad::detail;
  if (std::ranges::any_of(store.variables(), named(pattern))) return;
  std::vector<std::string> names;
  for (const AnyVariable& variable : store.variables()) names.push_back(variable.name());
  fail<InputError>("{}: no variable matches {}. The variables are: {}", setting(given_by), quote(pattern),
                   joined(names, ", "));
}

Optimizer make_optimizer(const TrainConfig::Training& training, const VariableStore& store,
                         Index schedule_from, std::vector<VariableGroup> own, std::set<std::string> idle) {
  const RuleName name = training.optimizer.value();
  const double rate = training.lr.value();
  const double accumulator = training.initial_accumulator.value();
  const Rule dense =
      make_rule(training, training.dense_optimizer.value_or(name), training.dense_lr.value_or(rate),
                training.dense_initial_accumulator.value_or(accumulator));
  std::vector<VariableGroup> usual = own;
  usual.push_back({&AnyVariable::is_replicated, dense, *training.dense_l2});
  usual.push_back({named("*"), make_rule(training, name, rate, accumulator), training.l2.value_or(0)});
  std::vector<VariableGroup> groups;
  for (const auto& [pattern, other_rate] : *training.lr_for) {
    require_match(store, pattern, "lr_for");
    for (const VariableGroup& group : usual) {
      const auto is_in_both = [matches = named(pattern),
                               members = group.members](const AnyVariable& variable) {
        return matches(variable) && members(variable);
      };
      groups.push_back({is_in_both, group.rule.at_rate(other_rate), group.l2});
    }
  }
  // Only the model's own rules are worth a warning if they match nothing.
  const auto is_empty = [&](const VariableGroup& group) {
    return std::ranges::none_of(store.variables(), group.members);
  };
  std::erase_if(groups, is_empty);
  groups.insert(groups.end(), own.begin(), own.end());
  std::ranges::remove_copy_if(std::span(usual).last(2), std::back_inserter(groups), is_empty);
  // By the run's step, which goes on if a continued run changes its optimizer.
  const auto schedule = [store, schedule_from, factor = warm_up(*training.warmup_steps, decay_of(training))](
                            Index) { return factor(store.step() - schedule_from); };
  return Optimizer(store, usual.back().rule,
                   {.schedule = schedule,
                    .clip_norm = *training.clip_norm,
                    .groups = groups,
                    .variables = [idle = std::move(idle)](const AnyVariable& variable) {
                      return !idle.contains(variable.name());
                    }});
}

}  // namespace shardgrad::ctr::detail
