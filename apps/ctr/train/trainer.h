#pragma once

#include <chrono>

#include "shardgrad/apps/ctr/train/run_setup.h"
#include "shardgrad/apps/ctr/train/training_feed.h"
#include "shardgrad/apps/ctr/train/validation.h"
#include "shardgrad/core/base/profile.h"

namespace shardgrad::ctr::detail {

/// The loop of steps, validations and checkpoints. What it is given must outlive it.
class Trainer {
 public:
  using Clock = std::chrono::steady_clock;

  /// `started` is when this call began to read the data.
  Trainer(const RunSettings& settings, Run& run, RunFolder& folder, Observer& observer,
          Clock::time_point started);

  /// A collective.
  Summary train();

 private:
  const VariableStore& store() const { return network_.store(); }
  Index steps_done() const { return store().step() - state_.first_step; }
  bool is_finished() const;
  /// False if asked to stop.
  bool step();
  void count(const StepResult& result, bool starts_epoch);
  void after_step();

  GrowthFigures growth();
  Progress progress(Evaluation evaluation);
  Index steps_left() const;
  StepProfile step_profile() const;
  Summary summary_so_far();

  Metadata model_metadata() const;
  void save();
  void restore_best();
  Summary finish();

  const RunSettings& settings_;
  const TrainConfig& config_;
  const Run& run_;
  Network& network_;
  RunState& state_;
  RunFolder& folder_;
  Observer& observer_;
  Communicator world_;

  Optimizer optimizer_;
  TrainingFeed feed_;
  std::optional<Validation> validation_;  // steers the run
  std::optional<Validation> report_;      // other rows, scored once at the end
  Index total_steps_;

  RunState initial_;  // as this call found it
  Index initial_step_;
  std::optional<Index> saved_step_;
  bool checkpoint_due_ = false;
  Profile profile_;  // of the steps alone
  Clock::time_point started_, saved_at_;
};

}  // namespace shardgrad::ctr::detail
