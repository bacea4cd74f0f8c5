#pragma once

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/train/run_state.h"
#include "shardgrad/io/data/encoder.h"
#include "shardgrad/io/data/order.h"

namespace shardgrad::ctr::detail {

/// Each negative row of the training data stands for this many.
inline double negative_weight(const TrainConfig::Data& data) { return 1 / data.negative_rate.value_or(1); }

/// The training batches.
class TrainingFeed {
 public:
  /// The source and the schema must outlive it.
  TrainingFeed(const Source& data, const DataSchema& schema, const TrainConfig& config,
               const RunState& state);

  const Batching& batching() const { return batching_; }
  /// The batch of the run's `step`, counted from 0.
  Batch prepare(Network& network, Index step);

 private:
  Encoder encoder_;
  Holdout holdout_;
  Batching batching_;
  std::vector<BlockStream> streams_;
};

}  // namespace shardgrad::ctr::detail
