#pragma once

#include "shardgrad/apps/ctr/network/registry.h"
#include "shardgrad/apps/ctr/train.h"

namespace shardgrad::ctr::detail {

/// `train`, for users' models too.
Summary train_with(const ModelRegistry& models, TrainConfig config, TrainingData data, Observer& observer,
                   const Communicator& world);

}  // namespace shardgrad::ctr::detail
