#pragma once

#include "shardgrad/apps/ctr/train/fit.h"
#include "shardgrad/apps/runs/early_stopping.h"
#include "shardgrad/apps/runs/saved_state.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// What a checkpoint holds of a run beside its variables and settings.
struct RunState {
  Index first_step = 0;  ///< the store's step when the run began, from which the data position counts
  Index examples = 0;
  Index skipped_rows = 0;
  double seconds = 0;
  /// Sums over the epoch in hand, and since the last line of metrics.
  double epoch_loss = 0, window_loss = 0;
  Index epoch_rows = 0, window_rows = 0;
  EarlyStopping validations;
  Index metrics_bytes = 0;
  Index admitted = 0, evicted = 0;
  Index frozen_keys = 0;
  Index fused_multiply_add = 0;
  Index train_rows = 0;          ///< 0 if unknown
  double first_loss = HUGE_VAL;  ///< the mean of the run's first batch, before it was trained on
  /// A step that was trained, but not yet validated and logged, when the checkpoint was saved; or -1.
  Index unreported_step = -1;
  /// A step that failed after its lookups had been counted; or -1.
  Index counted_step = -1;
  std::vector<std::string> changes;  ///< that were accepted on resuming
  std::vector<std::string> warnings;
  /// What brings the mean of the rows' weights to 1. Runs of release 1 take them as they are, and have 0.
  double weight_scale = 0;
  std::optional<Fit> fit_before;  ///< of the model that the run started from

  template <class Visit>
  void for_each_field(Visit visit);
  void save_to(Metadata& metadata) const;
  /// A field that the checkpoint lacks keeps its default.
  static RunState from(const Metadata& metadata);
};

}  // namespace shardgrad::ctr::detail
