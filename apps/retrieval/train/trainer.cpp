#include "shardgrad/apps/retrieval/train/trainer.h"

#include "shardgrad/apps/retrieval/config/defaults.h"
#include "shardgrad/apps/runs/best_model.h"
#include "shardgrad/apps/runs/saved_state.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/machine.h"
#include "shardgrad/core/log.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad::retrieval {
namespace {

double seconds_since(Trainer::Clock::time_point start) {
  return std::chrono::duration<double>(Trainer::Clock::now() - start).count();
}

// Recall can creep up for hundreds of epochs, so a rise by less than this share does not renew the patience.
constexpr double kLeastGain = 0.002;

// For early stopping. NDCG only breaks ties, as when Recall has reached 1.
double loss_of(const Metrics& metrics) { return -(metrics.recall + metrics.ndcg / 100); }

}  // namespace

Trainer::Trainer(RunSettings& settings, Run& run, RunFolder& folder, Observer& observer, WarningLog& warnings,
                 Clock::time_point started)
    : settings_(settings),
      config_(settings.config),
      run_(run),
      state_(run.state),
      folder_(folder),
      observer_(observer),
      warnings_(warnings),
      world_(store().communicator()),
      run_started_(started - std::chrono::duration_cast<Clock::duration>(
                                 std::chrono::duration<double>(state_.seconds))),
      saved_at_(started),
      is_saved_(run.resumed && !run.has_new_changes) {
  for (const std::string& earlier : state_.warnings) warnings_.add(earlier);
  if (config_.holds_out()) validation_.emplace(run, config_);
  begin_phase();
  if (feed_) settings.derive([&] { derive_intervals(settings.config, feed_->steps()); });
  if (steps_left() < 0)
    warn(fmt::format("the run has already trained {} steps, and no more are asked for now; it ends there",
                     phase_steps()));
  if (config_.run.strict) warnings_.refuse_any(world_);
}

bool Trainer::will_refit() const { return feed_ && is_validating() && !*config_.validation.no_refit; }

double Trainer::epochs_in(Index steps) const {
  return feed_ ? static_cast<double>(steps) / static_cast<double>(feed_->steps()) : 0;
}

Index Trainer::steps_left() const {
  if (!feed_) return 0;
  if (state_.refit_from >= 0)
    return std::max<Index>(1, std::llround(state_.refit_epochs * static_cast<double>(feed_->steps()))) -
           phase_steps();
  const TrainConfig::Training& training = config_.training;
  if (training.steps) return *training.steps - phase_steps();
  if (training.epochs)
    return std::min(*training.epochs, INT64_MAX / feed_->steps()) * feed_->steps() - phase_steps();
  const Index every = config_.validation.eval_every.value();
  const Index validations = config_.validation.patience.value() - state_.validations.stale_validations;
  return validations > 0 ? validations * every - phase_steps() % every : 0;
}

void Trainer::begin_phase() {
  if (config_.is(Architecture::popular)) return;
  feed_ = std::make_unique<Feed>(run_.users, is_validating() ? Rows::kept : Rows::all, run_.catalogue,
                                 is_validating() ? validation_.value().counts() : run_.catalogue.counts(),
                                 config_, *run_.network);
  if (feed_->steps() == 0)
    refuse("no user has two rows{}, so `model sasrec` has nothing to learn from; check `user`",
           is_validating() ? " beside the held-out one" : "");
  const TrainConfig::Training& training = config_.training;
  const VariableGroup tables{&AnyVariable::is_dynamic,
                             Adagrad{*training.lr, training.initial_accumulator.value()}};
  optimizer_ =
      std::make_unique<Optimizer>(store(), Adam{*training.dense_lr}, OptimizerOptions{.groups = {tables}});
}

Summary Trainer::train() {
  folder_.start(settings_, *config_.run.keep, {state_.metrics_bytes, state_.reported_step});
  try {
    // The refit will need the weights that the run began from, and accepted changes must outlast a kill.
    if (run_.resumed ? run_.has_new_changes : will_refit() && starts_from_model()) save();
    run_phase();
    if (will_refit()) {
      begin_refit();
      run_phase();
    }
    if (folder_.is_kept()) save();
  } catch (const Stopped&) {
    if (folder_.is_kept()) save();
    return {.last_step = state_.step};
  } catch (const Error& error) {
    // A failure in the middle of an update may be this rank's alone, and leaves nothing fit to save.
    const bool has_progress = state_.step > state_.first_step && run_.network && !store().is_half_updated();
    rethrow_with_advice(error, advice("a lower `lr`"),
                        has_progress ? folder_.save_after(error, [&] { save(); }) : "");
  }
  return finish();
}

void Trainer::run_phase() {
  if (state_.reported_step < state_.step) report_step();
  while (steps_left() > 0) {
    step();
    // A run that is later made longer then reports this step as an unbroken one would have.
    if (steps_left() == 0 && !config_.stops_early() && folder_.is_kept()) save();
    report_step();
  }
}

void Trainer::begin_refit() {
  const StopScope not_stoppable;
  const double epochs = epochs_in(state_.validations.best_step - state_.first_step);
  std::optional<Checkpoint> start;
  if (starts_from_model()) start.emplace(folder_.checkpoints().path_of(state_.first_step), world_).verify();
  world_.together([&] {
    observer_.note(
        fmt::format("Recall was best after {:.4g} epochs; now training as long on all rows", epochs));
  });
  optimizer_.reset();
  feed_.reset();
  run_.build(config_, start ? &*start : nullptr);
  state_.refit_from = state_.step;
  state_.refit_epochs = epochs;
  begin_phase();
}

void Trainer::step() {
  const Clock::time_point started = Clock::now();
  const bool overdue =
      world_.rank() == 0 && !config_.run.checkpoint_every && started - saved_at_ > kTimeBetweenCheckpoints;
  const auto decide = [&](std::span<const Index> votes) {
    if (votes[0] > 0) throw Stopped();
    checkpoint_due_ = votes[1] > 0;
  };
  Network& network = *run_.network;
  const StepResult result =
      network.step().train(feed_->advance_to(phase_steps()), *optimizer_,
                           [&](const TrainingBlock& block) { return network.losses(block); },
                           {{observer_.stop_requested() ? 1 : 0, overdue ? 1 : 0}, decide});
  is_saved_ = false;
  ++state_.step;
  state_.examples += result.examples;
  state_.window_loss += result.loss_sum;
  state_.window_rows += result.examples;
  state_.step_seconds += seconds_since(started);
}

// The state changes only once all that can fail is done, so that a report is never half made.
void Trainer::report_step() {
  const auto is_due = [&](std::optional<Index> every) { return every && phase_steps() % *every == 0; };
  const bool is_last = steps_left() <= 0;
  const bool validates = is_validating() && (is_last || is_due(config_.validation.eval_every));
  bool is_best = false;
  if (validates || is_last || is_due(config_.run.log_every)) {
    Progress now{.step = state_.step,
                 .holds_out = is_validating(),
                 .epoch = epochs_in(phase_steps()),
                 .examples = state_.examples,
                 .memory_bytes = world_.max(resident_bytes()),
                 .examples_left = steps_left() * (feed_->examples() / feed_->steps())};
    if (validates)
      now.validation = {*config_.validation.top, validation_.value().of(*run_.network),
                        validation_.value().of_popular()};
    if (state_.window_rows > 0) now.train_loss = state_.window_loss / static_cast<double>(state_.window_rows);
    now.seconds = seconds_since(run_started_);
    state_.metrics_bytes = folder_.log(now.step, to_json(now), scalars_of(now));
    state_.last_loss = now.train_loss.value_or(state_.last_loss);
    state_.window_loss = 0;
    state_.window_rows = 0;
    if (now.validation) {
      const Metrics& scores = now.validation->model;
      is_best = config_.stops_early() &&
                state_.validations.add(loss_of(scores), kLeastGain * scores.recall, state_.step);
      if (is_best || !config_.stops_early()) state_.validated = scores;
    }
    state_.reported_step = state_.step;
    world_.together([&] { observer_.progress(now); });
  }
  state_.reported_step = state_.step;
  const bool is_to_keep = is_best && !will_refit();
  if (is_to_keep) is_saved_ = false;
  if (is_to_keep || (folder_.is_kept() && (checkpoint_due_ || is_due(config_.run.checkpoint_every)))) save();
}

void Trainer::save() {
  if (is_saved_) return;
  const StopScope not_stoppable;
  state_.seconds = seconds_since(run_started_);
  state_.warnings = warnings_.of_all_ranks(world_);
  Metadata metadata = run_.description(settings_);
  save_state(state_, metadata);

  Index spared = -1;
  if (is_validating())
    spared = will_refit() ? (starts_from_model() ? state_.first_step : -1) : state_.validations.best_step;
  const std::optional<Error> log_failure =
      folder_.save(store(), state_.step, metadata, spared,
                   state_.reported_step == state_.step ? Histograms::yes : Histograms::no);
  is_saved_ = true;
  saved_at_ = Clock::now();
  if (log_failure) throw Error(*log_failure);
}

Summary Trainer::finish() {
  const Index best = state_.validations.best_step;
  const bool keeps_best = is_validating() && best >= 0;
  if (keeps_best && best != state_.step) restore_best(store(), best, folder_);

  Summary summary{.finished = true,
                  .last_step = state_.step,
                  .users = world_.sum(std::ssize(run_.users)),
                  .items = run_.catalogue.size(),
                  .skipped_rows = run_.skipped_rows,
                  .steps = state_.step - state_.first_step,
                  .examples = state_.examples,
                  .epochs = epochs_in(keeps_best ? best - state_.first_step : phase_steps()),
                  .eval = evaluate(run_, config_),
                  .best_step = best >= 0 ? best : state_.step,
                  .checkpoint = folder_.is_kept() ? fmt::format("checkpoints/step-{}", state_.step) : "",
                  .model_digest = store().digest(),
                  .changes = state_.changes};
  if (validation_)
    summary.validation = {*config_.validation.top,
                          state_.validated.users > 0 ? state_.validated : validation_->of(*run_.network),
                          validation_->of_popular()};
  if (summary.steps > 0) {
    summary.epoch_seconds = state_.step_seconds / epochs_in(summary.steps);
    if (state_.last_loss >= 0) summary.train_loss = state_.last_loss;
    const std::optional<Evaluation>& scores = summary.eval ? summary.eval : summary.validation;
    if (scores && loss_of(scores->model) >= loss_of(scores->popular))
      warn(
          fmt::format("the model is no better than the popular items: Recall@{} is {:.4f}, and theirs {:.4f}",
                      scores->top, scores->model.recall, scores->popular.recall));
  }
  if (config_.run.strict) warnings_.refuse_any(world_);
  summary.warnings = warnings_.of_all_ranks(world_);
  summary.train_seconds = seconds_since(run_started_);

  Metadata model;
  settings_.save_to(model);
  run_.schema.save_to(model);
  folder_.finish(store(), model, to_json(summary));
  return summary;
}

}  // namespace shardgrad::retrieval
