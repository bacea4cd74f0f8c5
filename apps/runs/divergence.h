#pragma once

// Weights can blow up long before a loss stops being finite, and no lower rate brings them back.

#include "shardgrad/apps/runs/job.h"

namespace shardgrad::detail {

/// Whether a step's mean loss is a reason to ask `has_diverged`.
bool is_suspicious(double loss, const RunState& state);

/// A collective: whether the loss is out of all proportion on both the first batch and the latest. Either
/// alone may only mean that the data drifts.
bool has_diverged(Job& job, const RunState& state);

/// A collective: whether the run's next step would fail whatever its settings.
bool cannot_go_on(Job& job, const RunState& state);

}  // namespace shardgrad::detail
