#pragma once

// Weights can blow up long before a loss stops being finite, and no lower rate brings them back.

#include "shardgrad/apps/ctr/train/run_state.h"
#include "shardgrad/apps/ctr/train/training_feed.h"

namespace shardgrad::ctr::detail {

/// Whether a step's mean loss is a reason to ask `has_diverged`.
bool is_suspicious(double loss, const RunState& state);

/// A collective: whether the loss is out of all proportion on both the run's first batch and its latest.
/// Either alone may only mean that the data drifts.
bool has_diverged(Network& network, TrainingFeed& feed, const RunState& state);

/// A collective: whether the run's next step would fail whatever its settings.
bool cannot_go_on(Network& network, TrainingFeed& feed, const RunState& state);

}  // namespace shardgrad::ctr::detail
