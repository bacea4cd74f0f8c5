#pragma once

#include "shardgrad/apps/ctr/network/registry.h"
#include "shardgrad/apps/ctr/score.h"

namespace shardgrad::ctr::detail {

/// `score`, for users' models too.
ScoreSummary score_with(const ModelRegistry& models, ScoreConfig config, const Dataset& data,
                        Observer& observer, const Communicator& world, const ScoreSink& sink);

}  // namespace shardgrad::ctr::detail
