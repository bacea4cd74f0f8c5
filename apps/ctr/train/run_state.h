#pragma once

#include "shardgrad/apps/ctr/network/network.h"

namespace shardgrad::ctr::detail {

/// What a checkpoint holds of a run beside its variables and flags.
struct RunState {
  Index first_step = 0;  ///< the store's step when the run began, from which the data position counts
  Index examples = 0;
  Index skipped_rows = 0;
  double seconds = 0;
  /// Sums over the epoch in hand, and since the last line of metrics.
  double epoch_loss = 0, window_loss = 0;
  Index epoch_rows = 0, window_rows = 0;
  double best_loss = HUGE_VAL;
  Index best_step = -1;
  Index stale_validations = 0;
  Index metrics_bytes = 0;
  Index admitted = 0, evicted = 0;
  Index frozen_keys = 0;
  Index fused_multiply_add = 0;

  void save_to(Metadata& metadata) const;
  /// A field that the checkpoint lacks keeps its default.
  static RunState from(const Metadata& metadata);
};

/// What a saved model holds beside its variables and flags.
struct ModelCard {
  std::string program;  ///< empty for a built-in model
  DataSchema schema;
  VectorWidths widths;

  void save_to(Metadata& metadata) const;
  /// Throws if the trainer did not write the checkpoint, or if `type` is not of its kind.
  static ModelCard from(const Metadata& metadata, const ModelType& type, const std::string& path);
  static ModelCard from(const Metadata& metadata, const std::string& path);
};

/// Records what some data holds; and throws, naming the file, if it is not what was recorded.
void save_fingerprints(const Dataset& data, const std::string& flag, Metadata& metadata);
void require_same_data(const Dataset* data, const std::string& flag, const Metadata& metadata);

}  // namespace shardgrad::ctr::detail
