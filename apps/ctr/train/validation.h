#pragma once

#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/summary.h"

namespace shardgrad::ctr::detail {

/// Rows on which a run is scored again and again.
class Validation {
 public:
  /// A collective that reads all rows once, so that a bad one ends the run before it has begun. The source
  /// and the schema must outlive it.
  Validation(const Source& data, const DataSchema& schema, const TrainConfig::Data& settings,
             const Communicator& world, std::optional<Holdout> holdout = {});

  /// A collective. The network is scored only once at each step.
  const Evaluation& of(Network& network);
  /// For weights that have changed without a step.
  void forget() { scored_step_.reset(); }

  Index rows() const { return scan_.size(); }
  Index skipped_rows() const { return skipped_rows_; }

 private:
  RowScan scan_;

  Index skipped_rows_ = 0;
  std::optional<Index> scored_step_;
  Evaluation latest_;
};

}  // namespace shardgrad::ctr::detail
