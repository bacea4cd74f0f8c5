#pragma once

#include "shardgrad/apps/ctr/train.h"

namespace shardgrad::ctr::detail {

/// Throws for settings that make no sense together. Call it once they have been inherited.
void check_combinations(const TrainConfig& config, bool has_eval);

/// Makes the configuration name the data, earlier runs and files of vectors by paths that hold in any folder.
void settle_paths(TrainConfig& config, TrainingData& data);

}  // namespace shardgrad::ctr::detail
