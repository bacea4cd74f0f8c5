#pragma once

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/io/data/encoder.h"
#include "shardgrad/io/data/order.h"

namespace shardgrad::ctr::detail {

/// The training batches.
class TrainingFeed {
 public:
  /// The source and the schema must outlive it.
  TrainingFeed(const Source& data, const DataSchema& schema, const TrainConfig& config);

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
