#pragma once

#include <chrono>

#include "shardgrad/apps/ctr/train/objective.h"
#include "shardgrad/apps/ctr/train/run_meter.h"
#include "shardgrad/apps/ctr/train/run_setup.h"
#include "shardgrad/apps/ctr/train/training_feed.h"
#include "shardgrad/apps/ctr/train/validation.h"
#include "shardgrad/apps/runs/warning_log.h"

namespace shardgrad::ctr::detail {

/// The loop of steps, validations and checkpoints. What it is given must outlive it.
class Trainer {
 public:
  using Clock = std::chrono::steady_clock;

  /// A collective that checks what can be known before the first step. `started` is when this call began to
  /// read the data.
  Trainer(const RunSettings& settings, Run& run, RunFolder& folder, Observer& observer, WarningLog& warnings,
          Clock::time_point started);

  /// A collective that scores the model that the run starts from, and may refuse to train for `strict`.
  void check_start();

  /// A collective. Whatever ends the run early, it first saves the steps that are done, if they are valid.
  Summary train();

 private:
  const VariableStore& store() const { return network_.store(); }
  Index steps_done() const { return store().step() - state_.first_step; }
  bool is_finished() const;
  // With early stopping, if no validation improves again.
  Index steps_left() const;
  void take_steps();
  void step();
  void run_hook(const std::function<void()>& hook);

  // Validates and logs the step just taken, as far as either is due.
  void report_step();
  void log(const Progress& now);
  Summary summary_so_far();
  void require_usable_model();
  // The rows whose metrics the summary has; null without any.
  Validation* reported() const { return report_ ? report_.get() : validation_.get(); }
  Summary finish();

  void save();
  // Returns what to add to the error's message.
  std::string save_after(const Error& error);

  const RunSettings& settings_;
  const TrainConfig& config_;
  const Run& run_;
  Network& network_;
  RunState& state_;
  RunFolder& folder_;
  Observer& observer_;
  WarningLog& warnings_;
  Communicator world_;

  Optimizer optimizer_;
  Objective objective_;
  TrainingFeed feed_;
  std::unique_ptr<Validation> validation_;  // steers the run
  std::unique_ptr<Validation> report_;      // other rows, scored once at the end
  Index total_steps_;

  RunMeter meter_;
  std::optional<Index> saved_step_;
  bool saved_before_report_ = false;
  bool checkpoint_due_ = false;
  bool may_have_diverged_ = false;
  std::optional<Summary> at_last_step_;  // once the store may no longer be at that step
  Clock::time_point saved_at_;
};

}  // namespace shardgrad::ctr::detail
