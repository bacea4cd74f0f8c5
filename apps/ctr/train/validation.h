#pragma once

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/summary.h"

namespace shardgrad::ctr::detail {

/// Rows on which a run is scored again and again.
class Validation {
 public:
  /// A collective that reads all rows once, so that a bad one ends the run before it has begun. The source
  /// and the schema must outlive it.
  Validation(const Source& data, const DataSchema& schema, const TrainConfig::Data& settings,
             const Communicator& world, std::optional<RowChoice> holdout = {},
             const DataSchema* teacher = nullptr);

  /// A collective. The network is scored only once at each step.
  const Evaluation& of(Network& network);
  /// For weights that have changed without a step.
  void forget() { scored_step_.reset(); }
  void forget_examples() { scan_.forget_examples(); }

  Index rows() const { return scan_.size(); }
  Index skipped_rows() const { return skipped_rows_; }

 private:
  RowScan scan_;

  Index skipped_rows_ = 0;
  std::optional<Index> scored_step_;
  Evaluation latest_;
};

/// What early stopping makes as small as it can.
class Objective {
 public:
  /// Throws, and lists the choices, if `stop_on` names no metric of this run. The network must outlive it.
  Objective(const TrainConfig& config, const Network& network, bool takes_own_loss);

  double of(const Evaluation& evaluation) const;

  /// On separable data a log loss falls by any share for ever, so a change must also be more than this.
  double least_change() const { return least_change_; }

 private:
  struct Figure {
    std::string output, name;
    bool rises;
  };

  const Network* network_;
  std::optional<Figure> figure_;  // none for the loss
  double least_change_;
};

}  // namespace shardgrad::ctr::detail
