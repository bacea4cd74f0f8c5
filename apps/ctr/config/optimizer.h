#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::ctr::detail {

/// From settings that have been settled.
Optimizer make_optimizer(const TrainConfig::Training& training, const VariableStore& store);

/// How many values of state the optimizer keeps for each weight of the tables, or of the other variables.
enum class Weights : std::uint8_t { tables, dense };
Index slots_per_weight(const TrainConfig::Training& training, Weights weights);

}  // namespace shardgrad::ctr::detail
