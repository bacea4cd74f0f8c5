#pragma once

#include <chrono>

#include "shardgrad/apps/ctr/train/run_setup.h"

namespace shardgrad::ctr::detail {

/// From now on SIGUSR1, SIGTERM and SIGINT ask the trainer to save and stop. A second SIGINT ends the
/// process.
void catch_stop_signals();

/// The loop of steps, validations and checkpoints.
class Trainer {
 public:
  using Clock = std::chrono::steady_clock;

  /// `started` is when this process began to read the data.
  Trainer(const TrainFlags& flags, Run& run, RunFolder& folder, Clock::time_point started);

  /// A collective. Nothing if it was asked to stop first.
  std::optional<Summary> train();

 private:
  const VariableStore& store() const { return run_->network->store(); }
  Index steps_done() const { return store().step() - state_->first_step; }
  bool is_finished() const;
  /// False if asked to stop.
  bool step();
  void after_step();
  /// `skipped` is -1 before the first pass, which alone reports bad rows.
  Evaluation evaluate_on(const RowScan& rows, Index& skipped);
  GrowthFigures growth();
  Progress progress(Evaluation evaluation);
  void show(const Progress& progress);
  void save();
  Summary finish();
  void restore_best();
  Metadata model_metadata() const;
  StepProfile step_profile() const;

  const TrainFlags* flags_;
  Run* run_;
  RunState* state_;
  RunFolder* folder_;
  Communicator world_;
  Optimizer optimizer_;
  TrainingFeed feed_;
  std::optional<RowScan> validation_, report_rows_;
  Index total_steps_;

  RunState initial_;  // as this process found it
  Index initial_step_;
  Index saved_step_;
  Index skipped_in_validation_ = -1;
  bool checkpoint_due_ = false;
  Evaluation last_evaluation_;
  Index evaluated_step_ = -1;
  Profile profile_;  // of the steps alone
  Clock::time_point started_, saved_at_, shown_at_;
};

}  // namespace shardgrad::ctr::detail
