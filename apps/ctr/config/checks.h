#pragma once

#include "shardgrad/apps/ctr/train.h"

namespace shardgrad::ctr::detail {

/// Throws for settings that make no sense together. Call it once they have been inherited.
void check_combinations(const TrainConfig& config, bool has_eval);

/// `settle_start`, and the same for the files of vectors.
void settle_paths(TrainConfig& config, TrainingData& data);

}  // namespace shardgrad::ctr::detail
