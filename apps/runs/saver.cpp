#include "shardgrad/apps/runs/saver.h"

#include "shardgrad/apps/runs/divergence.h"
#include "shardgrad/apps/runs/start.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::detail {

void Saver::save(bool is_only_best) {
  if (saved_at_stage || !store_is_at_step) return;
  const StopScope not_stoppable;
  finish();
  Record record = record_of(job_, settings_);
  const Needs needs = needs_();
  // Never save diverged weights, unless a best checkpoint is kept: pruning would delete the last good one.
  if (may_have_diverged && needs.best < 0 && has_diverged(job_, state_)) return;
  state_.has_counted_next_step = job_.store().has_counted_next_step();
  state_.warnings = warnings_.of_all_ranks(world_);
  record.run = state_;

  // If the logs cannot be written, the checkpoint is saved all the same.
  std::optional<Error> log_failure;
  try {
    if (state_.stage == Stage::reported) folder_.log_weights(job_.store(), step_);
    folder_.sync_logs();
  } catch (const Error& error) {
    log_failure = error;
  }
  const SaveOptions contents{.training_state = needs.training_state, .metadata = record.to_metadata()};
  folder_.start_saving(job_.store(), step_, contents, *settings_.options.keep, needs.spared,
                       is_only_best ? saved_as_best_ : std::nullopt);
  saved_as_best_ = is_only_best ? std::optional(step_) : std::nullopt;
  saving_ = {step_, step_ == needs.spared};
  saved_at_stage = state_.stage;
  saved_at_ = std::chrono::steady_clock::now();
  if (log_failure) throw Error(*log_failure);
}

void Saver::finish(bool waits) {
  if (!saving_) return;
  try {
    if (folder_.finish_saving(waits)) saving_.reset();
  } catch (const Error&) {
    // No later checkpoint may be saved if it would refer to this one.
    if (saving_->is_needed_later && saving_->step != step_) store_is_at_step = false;
    saved_at_stage.reset();
    saving_.reset();
    throw;
  }
}

std::string Saver::save_after(const Error& error, bool suggests_divergence) {
  // Every other error has been thrown on all ranks. One in the middle of an update may be this rank's
  // alone.
  if (!folder_.is_kept() || settings_.options.is_temporary ||
      (store_is_at_step && job_.store().is_half_updated()))
    return "";
  if (step_ == state_.first_step && !needs_().is_resumed && store_is_at_step) return "";
  const StopScope not_stoppable;
  std::string outcome;
  try {
    if (store_is_at_step && !(suggests_divergence && has_diverged(job_, state_))) save();
    finish();
  } catch (const Error& second) {
    if (std::string_view(second.what()) != error.what())
      outcome = fmt::format("\n  Saving failed: {}", second.what());
  }
  const std::vector<Index> saved = folder_.checkpoints().steps();
  return outcome + (saved.empty() ? "\n " : fmt::format("\n  The run is saved at step {}.", saved.back())) +
         advice(
             " Go on with `resume`, and add `accept_changes` if you correct the data or change a training "
             "setting");
}

}  // namespace shardgrad::detail
