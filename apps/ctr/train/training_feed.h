#pragma once

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/statistics/counting.h"
#include "shardgrad/apps/ctr/train/slicer.h"
#include "shardgrad/io/encode/row_groups.h"
#include "shardgrad/io/sources/order.h"
#include "shardgrad/io/sources/subset.h"

namespace shardgrad::ctr::detail {

/// Each negative row of the training data stands for this many.
inline double negative_weight(const TrainConfig::Data& data) { return 1 / data.negative_rate.value_or(1); }

/// A collective that settles `statistics` from the rows that `is_trained` picks.
void choose_statistics(RunSettings& settings, const RowSample& sample, const DataSchema& schema,
                       double weight_scale, const Slicer& slicer,
                       const std::function<bool(Index)>& is_trained, const Communicator& world);

/// The training batches.
class TrainingFeed {
 public:
  /// A collective. The source and the schema must outlive it. Only a model with statistics needs a slicer,
  /// which gets the numbers that the rows have in the `whole` from which the source has them, if that is
  /// given.
  TrainingFeed(const Source& data, const RowChoice& holdout, const DataSchema& schema,
               const TrainConfig& config, double weight_scale, const Communicator& world,
               std::optional<Slicer> slicer, const std::optional<RowChoice>& whole = {},
               const DataSchema* teacher = nullptr);

  /// Which numbers the rows of its batches.
  const Source& source() const { return encoder_.source(); }
  const Batching& batching() const { return batching_; }
  const Slicer& slicer() const { return slicer_.value(); }
  /// A collective that adds its rows to the statistics of a model.
  void count_into(const Features& features, EarlierTotals earlier);
  /// The batch of the run's `step`, counted from 0.
  Batch prepare(Network& network, Index step);
  /// The same for the step that is to be trained now. The one after it is prepared while that waits.
  Batch advance_to(Network& network, Index step);

  BatchShape shape() const {
    return {batching_.blocks(), groups_ ? groups_->most_rows(batching_.block_size) : batching_.block_size};
  }
  /// Threads may read different blocks at once.
  Examples examples_of(Index step, Index block);

 private:
  std::unique_ptr<const Source> kept_;  // if the held-out rows are marked ones
  std::optional<Slicer> slicer_;
  Encoder encoder_;
  RowChoice holdout_;  // of the encoder's rows
  Batching batching_;
  std::optional<Random> shuffle_;
  // One or the other.
  std::vector<BlockStream> streams_;
  std::optional<RowGroups> groups_;
  Batch next_;
  Index next_step_ = -1;
};

}  // namespace shardgrad::ctr::detail
