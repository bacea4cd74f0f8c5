#include "shardgrad/apps/ctr/train/trainer.h"

#include "shardgrad/apps/ctr/config/defaults.h"
#include "shardgrad/apps/ctr/config/optimizer.h"
#include "shardgrad/apps/ctr/network/limits.h"
#include "shardgrad/apps/ctr/train/divergence.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/apps/ctr/train/room.h"
#include "shardgrad/apps/runs/best_model.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/log.h"
#include "shardgrad/optim/weight_average.h"

namespace shardgrad::ctr::detail {

Trainer::Trainer(const RunSettings& settings, Run& run, RunFolder& folder, Observer& observer,
                 WarningLog& warnings, Clock::time_point started)
    : settings_(settings),
      config_(settings.config),
      run_(run),
      network_(*run.network),
      state_(run.state),
      folder_(folder),
      observer_(observer),
      warnings_(warnings),
      world_(store().communicator()),
      optimizer_(make_optimizer(config_.training, store(), network_.hooks().rules)),
      objective_(config_, network_),
      feed_(*run.train, run.card.schema, config_, state_, world_),
      validation_(run.steering_validation(config_, world_)),
      total_steps_(run.ends_here ? steps_done() : total_steps(config_, feed_.batching())),
      meter_(store(), state_, feed_.batching().steps(), started),
      saved_at_(started) {
  if (run.resumed && !run.has_new_changes) saved_step_ = store().step();
  saved_before_report_ = state_.unreported_step == store().step();
  if (config_.training.average_weights != YesNo::yes) forget_last_weights(store());
  if (run.eval && holdout_of(config_, run.train->size()).count > 0)
    report_ = std::make_unique<Validation>(*run.eval, run.card.schema, config_.data, world_);
  if (config_.stops_early() && !validation_)
    refuse("there is nothing to validate on; give `eval`, `holdout`, `epochs` or `steps`");

  const bool saves = folder_.is_kept() || config_.stops_early();
  require_disk_room(config_, store(), saves ? folder_.checkpoints().path_of(0).parent_path() : "",
                    std::max(validation_ ? validation_->rows() : 0, report_ ? report_->rows() : 0));
}

void Trainer::check_start() {
  for (const std::string& earlier : state_.warnings) warnings_.add(earlier);
  if (config_.validation.stop_on && !config_.stops_early() && !run_.resumed)
    warn(advice("`stop_on` has no effect with `epochs` or `steps`, which keep the last model"));
  if (!config_.training.freeze_variables->empty()) {
    for (const AnyVariable& variable : store().frozen_variables()) {
      if (variable.is_dynamic() && DynamicVariable(variable).size() == 0)
        warn(advice(
            "`freeze_variables`: table {} is empty, so all its vectors are zero; fill it with `warm_start`",
            quote(variable.name())));
    }
  }
  if (run_.starts_from_model && reported() != nullptr) {
    const Evaluation& evaluation = reported()->of(network_);
    state_.fit_before = Fit::of(evaluation);
    if (run_.its_own_fit) warn_if_far_worse(*run_.its_own_fit, *state_.fit_before, evaluation.front().task);
  }
  if (config_.run.strict) warnings_.refuse_any(world_);
}

Summary Trainer::train() {
  const Index last_plotted = store().step() - (saved_before_report_ ? 1 : 0);
  folder_.start(settings_, *config_.run.keep, {state_.metrics_bytes, last_plotted},
                [&] { return network_.graph(); });
  try {
    take_steps();
    return finish();
  } catch (const Stopped&) {
    if (folder_.is_kept() && !at_last_step_) save();
    return at_last_step_ ? *at_last_step_ : summary_so_far();
  } catch (const Error& error) {
    rethrow_with_advice(error, advice("a lower `lr`, or `clip_norm`"), save_after(error));
  }
}

bool Trainer::is_finished() const {
  const bool lost_patience =
      config_.stops_early() && state_.validations.stale_validations >= *config_.validation.patience;
  return steps_done() >= total_steps_ || lost_patience;
}

Index Trainer::steps_left() const {
  if (is_finished()) return 0;
  if (!config_.stops_early()) return total_steps_ - steps_done();
  const Index every = config_.validation.eval_every.value();
  return (*config_.validation.patience - state_.validations.stale_validations) * every - steps_done() % every;
}

void Trainer::take_steps() {
  // Or a kill before the next checkpoint would quietly undo them.
  if (run_.resumed && run_.has_new_changes) save();
  if (state_.unreported_step == store().step()) report_step();
  while (!is_finished()) {
    step();
    // The last checkpoint comes before the last report. That is then safe to fail, and a run that is later
    // made longer reports this step anew, as an unbroken run would have.
    if (steps_done() == total_steps_ && folder_.is_kept()) save();
    report_step();
  }
}

void Trainer::step() {
  const ProfileScope profiling(meter_.profile());
  const Batch batch = feed_.advance_to(network_, steps_done());
  const std::vector<BadRow> my_bad_rows = bad_rows_in(batch);
  const bool overdue = world_.rank() == 0 && !config_.run.checkpoint_every &&
                       Clock::now() - saved_at_ > kTimeBetweenCheckpoints;
  BadRowCount skipped{.allowed = *config_.data.skip_bad_rows, .seen = state_.skipped_rows};
  const auto decide = [&](std::span<const Index> votes) {
    const Index bad_rows = votes[0], stops = votes[1], due = votes[2];
    if (stops > 0) throw Stopped();
    checkpoint_due_ = due > 0;
    // Later epochs meet the same rows again.
    if (bad_rows > 0 && steps_done() < feed_.batching().steps())
      skipped.add(my_bad_rows, *run_.train, world_);
  };
  const LastWeightsScope last_weights(store());
  const StepResult result = network_.train(
      batch, optimizer_,
      {{std::ssize(my_bad_rows), observer_.stop_requested() ? 1 : 0, overdue ? 1 : 0}, decide});
  meter_.count(result);
  may_have_diverged_ = is_suspicious(result.mean_loss(), state_);
  state_.skipped_rows = skipped.seen;
  state_.unreported_step = store().step();
  if (config_.training.average_weights == YesNo::yes) last_weights.update_average();
  if (network_.hooks().after_step) run_hook([&] { network_.hooks().after_step(store().step(), result); });
}

// If it throws, the variables are left half changed, and must not be saved.
void Trainer::run_hook(const std::function<void()>& hook) {
  const StopScope not_stoppable;
  store().update(hook);
}

// The state changes only once all that can fail is done, so that a report is never half made.
void Trainer::report_step() {
  const auto every = [&](std::optional<Index> steps) { return steps && steps_done() % *steps == 0; };
  const bool validates = validation_ && every(config_.validation.eval_every);
  // The last step's line comes from `finish`.
  const bool logs = validates || (every(config_.run.log_every) && steps_done() < total_steps_);

  std::optional<Progress> now;
  if (logs) {
    now = meter_.progress(validates ? validation_->of(network_) : Evaluation(), steps_left());
    log(*now);
  }
  const bool is_best =
      validates && config_.stops_early() &&
      state_.validations.add(objective_.of(now->evaluation), objective_.least_change(), store().step());
  state_.unreported_step = -1;
  if (is_best) saved_step_.reset();
  if (validates && network_.hooks().after_validation) {
    const LastWeightsScope last_weights(store());
    run_hook([&] { network_.hooks().after_validation(*now); });
    saved_step_.reset();
    validation_->forget();
  }

  if (now) world_.together([&] { observer_.progress(*now); });
  if (is_best || (folder_.is_kept() && (checkpoint_due_ || every(config_.run.checkpoint_every)))) save();
}

void Trainer::log(const Progress& now) {
  state_.metrics_bytes = folder_.log(now.step, to_json(now), scalars_of(now));
  state_.window_loss = 0;
  state_.window_rows = 0;
}

void Trainer::save() {
  if (saved_step_ == store().step()) return;
  const StopScope not_stoppable;
  world_.together([&] { run_.train->confirm_reads(); });
  // Their checkpoints would push out the last sound ones, unless a best one is kept.
  if (may_have_diverged_ && state_.validations.best_step < 0 && has_diverged(network_, feed_, state_)) return;
  const bool is_reported = state_.unreported_step != store().step();

  meter_.growth();
  if (store().has_counted_next_step()) state_.counted_step = store().step();
  Metadata metadata = run_.description(settings_);
  state_.warnings = warnings_.of_all_ranks(world_);
  state_.save_to(metadata);
  const std::optional<Error> log_failure =
      folder_.save(store(), store().step(), metadata, state_.validations.best_step,
                   is_reported ? Histograms::yes : Histograms::no);
  saved_step_ = store().step();
  saved_before_report_ = !is_reported;
  saved_at_ = Clock::now();
  if (log_failure) throw Error(*log_failure);
}

std::string Trainer::save_after(const Error& error) {
  // Every other error has been thrown on all ranks. One in the middle of an update may be this rank's alone.
  if (store().is_half_updated()) return "";
  if (steps_done() == 0 && !run_.resumed && !at_last_step_) return "";
  return folder_.save_after(error, [&] {
    const bool is_ruined =
        dynamic_cast<const NonFiniteError*>(&error) != nullptr && has_diverged(network_, feed_, state_);
    if (!at_last_step_ && !is_ruined) save();
  });
}

Summary Trainer::summary_so_far() {
  Summary summary = meter_.summary(config_.run.profile);
  summary.warnings = warnings_.of_all_ranks(world_);
  if (folder_.is_kept()) summary.checkpoint = fmt::format("checkpoints/step-{}", store().step());
  return summary;
}

void Trainer::require_usable_model() {
  if (steps_done() > 0 && state_.examples == 0)
    refuse("no row was trained on, since `skip_bad_rows` skipped them all");
  if (steps_done() > 0 && has_diverged(network_, feed_, state_))
    fail<NonFiniteError>("the weights have diverged: by step {} the loss has grown over a hundredfold",
                         store().step());
}

Summary Trainer::finish() {
  world_.together([&] { run_.train->confirm_reads(); });
  if (folder_.is_kept()) save();
  at_last_step_ = summary_so_far();
  Summary summary = *at_last_step_;
  Progress last = meter_.progress({}, 0);
  if (saved_before_report_) folder_.log_weights(store(), store().step());

  const Index best = state_.validations.best_step;
  if (config_.stops_early() && best >= 0 && best != store().step()) restore_best(store(), best, folder_);

  require_usable_model();
  if (last.train_loss && validation_ && store().step() == summary.last_step)
    last.evaluation = validation_->of(network_);
  if (reported() != nullptr) summary.evaluation = reported()->of(network_);
  if (steps_done() > 0) warn_if_no_better_than_constant(summary.evaluation);
  if (state_.fit_before && !summary.evaluation.empty()) {
    const OutputScores& label = summary.evaluation.front();
    summary.evaluation_before = {{label.name, label.task, state_.fit_before->scores()}};
    warn_if_worse(*state_.fit_before, Fit::of(summary.evaluation), label.task);
  }
  if (config_.run.strict) warnings_.refuse_any(world_);
  summary.warnings = warnings_.of_all_ranks(world_);
  if (validation_) summary.skipped_rows += validation_->skipped_rows();
  if (report_) summary.skipped_rows += report_->skipped_rows();
  summary.finished = true;
  summary.growth.keys = store().table_counts().keys;
  summary.best_step = store().step();
  summary.model_digest = store().digest();

  if (last.train_loss) {
    log(last);
    world_.together([&] { observer_.progress(last); });
  }
  Metadata model;
  settings_.save_to(model);
  run_.card.save_to(model);
  if (!summary.evaluation.empty()) Fit::of(summary.evaluation).save_to(model, kOwnFit);
  folder_.finish(store(), model, to_json(summary));
  return summary;
}

}  // namespace shardgrad::ctr::detail
