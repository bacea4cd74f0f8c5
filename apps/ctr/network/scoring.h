#pragma once

#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/score.h"
#include "shardgrad/apps/runs/call_scope.h"

namespace shardgrad::ctr::detail {

struct ScoreSinks {
  /// Called on every rank before the first batch.
  std::function<void(const Source&, const Network&)> opened;
  ScoreSink scored;
};

/// A collective of the ranks that hold the model. Of the configuration it takes what concerns the data.
ScoreSummary score_loaded(SavedModel& model, const ScoreConfig& config, const Dataset& data,
                          const ScoreSinks& sinks, const WarningLog& warnings);

/// `score`, for users' models too.
ScoreSummary score_with(const ModelRegistry& models, ScoreConfig config, const Dataset& data,
                        Observer& observer, const Communicator& world, const ScoreSinks& sinks);

}  // namespace shardgrad::ctr::detail
