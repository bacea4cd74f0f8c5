#pragma once

#include <chrono>

#include "shardgrad/apps/ctr/summary.h"
#include "shardgrad/apps/ctr/train/run_state.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/optim/block_step.h"

namespace shardgrad::ctr::detail {

/// Keeps a run's figures in its state, and reads them out. What it is given must outlive it.
class RunMeter {
 public:
  RunMeter(const VariableStore& store, RunState& state, Index epoch_steps,
           std::chrono::steady_clock::time_point started)
      : store_(store),
        state_(state),
        initial_(state),
        initial_step_(store.step()),
        epoch_steps_(epoch_steps),
        started_(started) {}

  /// Of the step that the store has just taken.
  void count(const StepResult& result);
  /// Of the steps alone.
  Profile& profile() { return profile_; }

  // These are collectives.
  GrowthFigures growth();
  Progress progress(Evaluation evaluation, Index steps_left);
  /// Without what only a finished run has.
  Summary summary(bool with_profile);

 private:
  Index steps_done() const { return store_.step() - state_.first_step; }
  StepProfile step_profile() const;

  const VariableStore& store_;
  RunState& state_;
  RunState initial_;  // as this call found it
  Index initial_step_;
  Index epoch_steps_;
  std::chrono::steady_clock::time_point started_;
  Profile profile_;
};

}  // namespace shardgrad::ctr::detail
