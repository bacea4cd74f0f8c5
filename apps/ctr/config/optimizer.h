#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::ctr::detail {

/// From settings that have been settled.
Optimizer make_optimizer(const TrainConfig::Training& training, const VariableStore& store);

}  // namespace shardgrad::ctr::detail
