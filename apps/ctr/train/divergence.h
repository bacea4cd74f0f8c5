#pragma once

#include "shardgrad/apps/ctr/train/run_state.h"
#include "shardgrad/apps/ctr/train/training_feed.h"

namespace shardgrad::ctr::detail {

/// A collective. Weights can blow up long before a loss stops being finite, and no lower rate brings them
/// back. They count as diverged if the run's first batch now has a loss over a hundred times what it first
/// had.
inline bool has_diverged(Network& network, TrainingFeed& feed, const RunState& state) {
  const double loss = network.measure_loss(feed.prepare(network, 0)).mean_loss();
  return !std::isfinite(loss) || loss > 100 * (std::abs(state.first_loss) + 1);
}

/// A collective: whether the run's next step would fail whatever its settings.
inline bool cannot_go_on(Network& network, TrainingFeed& feed, const RunState& state) {
  if (has_diverged(network, feed, state)) return true;
  const Batch next = feed.prepare(network, network.store().step() - state.first_step);
  return !std::isfinite(network.measure_loss(next).loss_sum);
}

}  // namespace shardgrad::ctr::detail
