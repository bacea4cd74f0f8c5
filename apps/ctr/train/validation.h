#pragma once

#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/summary.h"

namespace shardgrad::ctr::detail {

/// Rows on which a run is scored again and again.
class Validation {
 public:
  /// The source and the schema must outlive it.
  Validation(const Source& data, const DataSchema& schema, const TrainConfig::Data& settings,
             std::optional<Holdout> holdout = {});

  /// A collective. The network is scored only once at each step.
  const Evaluation& of(Network& network);
  /// In one pass.
  Index skipped_rows() const { return skipped_rows_; }

 private:
  RowScan scan_;
  Index allowed_bad_rows_;
  Index skipped_rows_ = 0;
  std::optional<Index> scored_step_;
  Evaluation latest_;
};

}  // namespace shardgrad::ctr::detail
