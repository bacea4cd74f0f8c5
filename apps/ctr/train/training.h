#pragma once

#include "shardgrad/apps/ctr/network/registry.h"
#include "shardgrad/apps/ctr/train.h"

namespace shardgrad::ctr::detail {

/// Moves the data's paths into the configuration, makes all paths absolute, and checks the way to start.
void settle_paths(TrainConfig& config, TrainingData& data);

/// One run, of a built-in model or of a user's.
Summary train_with(const ModelRegistry& models, TrainConfig config, TrainingData data, Observer& observer,
                   const Communicator& world);

}  // namespace shardgrad::ctr::detail
