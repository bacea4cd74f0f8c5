#pragma once

#include <set>

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::ctr::detail {

/// From settings that have been settled. A model's `own` groups come before theirs. The `idle` variables are
/// left out.
Optimizer make_optimizer(const TrainConfig::Training& training, const VariableStore& store,
                         Index schedule_from, std::vector<VariableGroup> own, std::set<std::string> idle);

/// Throws, and lists the variables, unless the pattern that this setting gives matches one.
void require_match(const VariableStore& store, const std::string& pattern, std::string_view given_by);

/// How many values of state the optimizer keeps for each weight of the tables, or of the other variables.
enum class Weights : std::uint8_t { tables, dense };
Index slots_per_weight(const TrainConfig::Training& training, Weights weights);

}  // namespace shardgrad::ctr::detail
