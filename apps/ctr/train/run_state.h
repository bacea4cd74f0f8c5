#pragma once

#include "shardgrad/apps/ctr/train/early_stopping.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/io/data/source.h"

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

  void save_to(Metadata& metadata) const;
  /// A field that the checkpoint lacks keeps its default.
  static RunState from(const Metadata& metadata);
};

/// Records what some data holds; and throws, naming the file, if it is not what was recorded.
void save_fingerprints(const Source& data, const std::string& name, Metadata& metadata);
void require_same_data(const Source* data, const std::string& name, const Metadata& metadata);

}  // namespace shardgrad::ctr::detail
