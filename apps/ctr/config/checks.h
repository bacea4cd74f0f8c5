#pragma once

#include "shardgrad/apps/ctr/config.h"

namespace shardgrad::ctr::detail {

/// Throws unless the settings say one clear way to start.
void check_start(const TrainConfig::Run& run);

/// Throws for settings that make no sense together. Call it once they have been inherited.
void check_combinations(const TrainConfig& config, bool has_eval);

/// So that config.toml and a resumed run work from any folder.
void make_paths_absolute(TrainConfig& config);

}  // namespace shardgrad::ctr::detail
