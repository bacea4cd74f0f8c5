#pragma once

#include "shardgrad/apps/retrieval/config/config.h"

namespace shardgrad::retrieval {

/// Throws for settings that make no sense together. Call it once they have been inherited.
void check_combinations(const TrainConfig& config);

/// Settles what was left open and is needed to read a log of so many rows.
void derive_defaults(TrainConfig& config, Index rows);
/// Settles the rest.
void derive_intervals(TrainConfig& config, Index epoch_steps);

/// Of a configuration that has been settled.
Index blocks_in_batch(const TrainConfig& config);

}  // namespace shardgrad::retrieval
