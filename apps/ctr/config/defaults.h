#pragma once

#include "shardgrad/apps/ctr/config/inheritance.h"
#include "shardgrad/io/data/order.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::ctr::detail {

/// Settles the flags that were left open. They may depend on the data, and never on ranks or threads.
void derive_defaults(TrainFlags& flags, Index records, const DataSchema& schema, bool is_shallow);

Holdout holdout_of(const TrainFlags& flags, Index records);
Batching batching_of(const TrainFlags& flags, Index records);
/// The most steps that the run will take.
Index total_steps(const TrainFlags& flags, const Batching& batching);

Optimizer make_optimizer(const TrainFlags& flags, const VariableStore& store);

}  // namespace shardgrad::ctr::detail
