#pragma once

#include "shardgrad/apps/ctr/train.h"

namespace shardgrad::ctr::detail {

/// A collective: whether these settings ask for a search, or to resume one.
bool is_search(const TrainConfig& config, const Communicator& world);

/// `train`, for those that do.
Summary search(TrainConfig config, TrainingData data, Observer& observer, const Communicator& world);

}  // namespace shardgrad::ctr::detail
