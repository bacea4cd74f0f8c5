#pragma once

#include <chrono>

#include "shardgrad/apps/retrieval/train/evaluation.h"
#include "shardgrad/apps/retrieval/train/feed.h"
#include "shardgrad/apps/runs/warning_log.h"

namespace shardgrad::retrieval {

/// The loop of steps, validations and checkpoints, through both phases of a run. What it is given must
/// outlive it, and every function is a collective.
class Trainer {
 public:
  using Clock = std::chrono::steady_clock;

  /// `started` is when this call began to read the data.
  Trainer(RunSettings& settings, Run& run, RunFolder& folder, Observer& observer, WarningLog& warnings,
          Clock::time_point started);

  /// Whatever ends the run early, it first saves the steps that are done.
  Summary train();

 private:
  const VariableStore& store() const { return run_.network->store(); }
  bool is_validating() const { return config_.holds_out() && state_.refit_from < 0; }
  bool will_refit() const;
  bool starts_from_model() const { return config_.run.continue_from || config_.run.warm_start; }
  Index phase_steps() const {
    return state_.step - (state_.refit_from < 0 ? state_.first_step : state_.refit_from);
  }
  double epochs_in(Index steps) const;
  /// With early stopping, if no validation improves again.
  Index steps_left() const;

  void begin_phase();
  void run_phase();
  void begin_refit();
  void step();
  void report_step();
  void save();
  Summary finish();

  RunSettings& settings_;
  const TrainConfig& config_;
  Run& run_;
  RunState& state_;
  RunFolder& folder_;
  Observer& observer_;
  WarningLog& warnings_;
  Communicator world_;

  std::optional<Validation> validation_;
  std::unique_ptr<Feed> feed_;  // null for a model that does not train
  std::unique_ptr<Optimizer> optimizer_;
  Clock::time_point run_started_;  // as if the run had never been stopped
  Clock::time_point saved_at_;
  bool is_saved_;
  bool checkpoint_due_ = false;
};

}  // namespace shardgrad::retrieval
