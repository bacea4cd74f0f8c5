#pragma once

#include "shardgrad/apps/ctr/network/registry.h"
#include "shardgrad/apps/ctr/train.h"

namespace shardgrad::ctr::detail {

/// One run, of a built-in model or of a user's.
Summary train_with(const ModelRegistry& models, TrainConfig config, TrainingData data, Observer& observer,
                   const Communicator& world);

}  // namespace shardgrad::ctr::detail
