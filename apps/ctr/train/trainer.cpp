#include "shardgrad/apps/ctr/train/trainer.h"

#include <unistd.h>

#include <fstream>

#include "shardgrad/apps/ctr/config/defaults.h"
#include "shardgrad/apps/ctr/config/optimizer.h"
#include "shardgrad/apps/ctr/network/limits.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr auto kTimeBetweenCheckpoints = std::chrono::minutes(10);

Index resident_bytes() {
  Index mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

std::optional<double> ratio(double part, Index whole) {
  return whole > 0 ? std::optional(part / static_cast<double>(whole)) : std::nullopt;
}

}  // namespace

Trainer::Trainer(const RunSettings& settings, Run& run, RunFolder& folder, Observer& observer,
                 Clock::time_point started)
    : settings_(settings),
      config_(settings.config),
      run_(run),
      network_(*run.network),
      state_(run.state),
      folder_(folder),
      observer_(observer),
      world_(store().communicator()),
      optimizer_(make_optimizer(config_.training, store())),
      feed_(*run.train, run.card.schema, config_),
      total_steps_(total_steps(config_, feed_.batching())),
      initial_(run.state),
      initial_step_(store().step()),
      started_(started),
      saved_at_(started) {
  if (run.resumed) saved_step_ = initial_step_;
  const Holdout holdout = holdout_of(config_, run.train->size());
  if (holdout.count > 0) validation_.emplace(*run.train, run.card.schema, config_.data, holdout);
  if (run.eval) (validation_ ? report_ : validation_).emplace(*run.eval, run.card.schema, config_.data);
  if (config_.stops_early() && !validation_)
    refuse("there is nothing to validate on; give `eval`, `holdout`, `epochs` or `steps`");
}

bool Trainer::is_finished() const {
  const bool lost_patience =
      config_.stops_early() && state_.validations.stale_validations >= *config_.validation.patience;
  return steps_done() >= total_steps_ || lost_patience;
}

Summary Trainer::train() {
  folder_.start(settings_, network_, state_.metrics_bytes);
  if (!is_finished()) folder_.mark_unfinished();
  while (!is_finished()) {
    if (!step()) {
      if (folder_.is_kept()) save();
      return summary_so_far();
    }
    after_step();
  }
  return finish();
}

bool Trainer::step() {
  const ProfileScope profiling(profile_);
  const Index done = steps_done();
  const Index epoch_steps = feed_.batching().steps();
  const Batch batch = feed_.prepare(network_, done);

  Index my_bad_rows = 0;
  for (const BlockData& block : batch.blocks()) my_bad_rows += std::ssize(block.examples.bad);
  const bool overdue = world_.rank() == 0 && !config_.run.checkpoint_every &&
                       Clock::now() - saved_at_ > kTimeBetweenCheckpoints;
  std::array<Index, 3> votes{my_bad_rows, observer_.stop_requested() ? 1 : 0, overdue ? 1 : 0};
  world_.sum(votes);
  const auto [bad_rows, stops, due] = votes;
  if (stops > 0) return false;
  checkpoint_due_ = due > 0;

  // Later epochs meet the same rows again.
  if (bad_rows > 0 && done < epoch_steps) {
    BadRowCount skipped{.allowed = *config_.data.skip_bad_rows, .seen = state_.skipped_rows};
    skipped.add(batch, *run_.train, world_);
    state_.skipped_rows = skipped.seen;
  }
  count(network_.train(batch, optimizer_), done % epoch_steps == 0);
  return true;
}

void Trainer::count(const StepResult& result, bool starts_epoch) {
  if (starts_epoch) {
    state_.epoch_loss = 0;
    state_.epoch_rows = 0;
  }
  state_.epoch_loss += result.loss_sum;
  state_.window_loss += result.loss_sum;
  state_.epoch_rows += result.examples;
  state_.window_rows += result.examples;
  state_.examples += result.examples;
  state_.seconds = initial_.seconds + std::chrono::duration<double>(Clock::now() - started_).count();
}

void Trainer::after_step() {
  const auto every = [&](std::optional<Index> steps) { return steps && steps_done() % *steps == 0; };
  const bool logs = every(config_.run.log_every);
  // The last line of the log carries the final evaluation.
  const bool logs_last = logs && steps_done() == total_steps_ && !config_.stops_early();
  const bool validates = validation_ && (every(config_.validation.eval_every) || logs_last);
  const Evaluation evaluation = validates ? validation_->of(network_) : Evaluation();
  const bool is_best = validates && config_.stops_early() &&
                       state_.validations.add(evaluation, *config_.columns.task, store().step());

  if (validates || logs) {
    const Progress now = progress(evaluation);
    folder_.log(now, true);
    state_.window_loss = 0;
    state_.window_rows = 0;
    world_.together([&] { observer_.progress(now); });
  }
  if (is_best || (folder_.is_kept() && (checkpoint_due_ || every(config_.run.checkpoint_every)))) save();
}

GrowthFigures Trainer::growth() {
  const auto [keys, counts] = table_totals(store());
  state_.admitted = initial_.admitted + counts.admitted;
  state_.evicted = initial_.evicted + counts.evicted;
  return {keys, state_.admitted, state_.evicted,
          ratio(static_cast<double>(counts.memory_hits), counts.memory_hits + counts.disk_reads)};
}

// With early stopping, if no validation improves again.
Index Trainer::steps_left() const {
  if (!config_.stops_early()) return total_steps_ - steps_done();
  const Index every = config_.validation.eval_every.value();
  return (*config_.validation.patience - state_.validations.stale_validations) * every - steps_done() % every;
}

Progress Trainer::progress(Evaluation evaluation) {
  const double seconds_here = state_.seconds - initial_.seconds;
  const double seconds_a_step = ratio(seconds_here, store().step() - initial_step_).value_or(0);
  return {.step = store().step(),
          .examples = state_.examples,
          .epoch = static_cast<double>(steps_done()) / static_cast<double>(feed_.batching().steps()),
          .seconds = state_.seconds,
          .train_loss = ratio(state_.window_loss, state_.window_rows),
          .growth = growth(),
          .memory_bytes = world_.max(resident_bytes()),
          .evaluation = std::move(evaluation),
          .examples_per_second =
              seconds_here > 0 ? static_cast<double>(state_.examples - initial_.examples) / seconds_here : 0,
          .seconds_left = seconds_a_step * static_cast<double>(steps_left())};
}

StepProfile Trainer::step_profile() const {
  const auto steps = static_cast<double>(std::max<Index>(1, store().step() - initial_step_));
  StepProfile result{.bytes = static_cast<double>(world_.max(profile_.bytes_sent)) / steps,
                     .messages = static_cast<double>(world_.max(profile_.messages_sent)) / steps};
  for (std::size_t phase = 0; phase < kPhaseNames.size(); ++phase)
    result.milliseconds.emplace_back(kPhaseNames[phase], 1000 * profile_.seconds[phase] / steps);
  return result;
}

Summary Trainer::summary_so_far() {
  return {.steps = steps_done(),
          .last_step = store().step(),
          .examples = state_.examples,
          .skipped_rows = state_.skipped_rows,
          .train_seconds = state_.seconds,
          .train_loss = ratio(state_.epoch_loss, state_.epoch_rows),
          .growth = growth(),
          .checkpoint = folder_.is_kept() ? fmt::format("checkpoints/step-{}", store().step()) : "",
          .profile = config_.run.profile ? std::optional(step_profile()) : std::nullopt};
}

Metadata Trainer::model_metadata() const {
  Metadata metadata;
  settings_.save_to(metadata);
  run_.card.save_to(metadata);
  return metadata;
}

void Trainer::save() {
  if (saved_step_ == store().step()) return;
  growth();
  folder_.log_weights(store());
  state_.metrics_bytes = folder_.sync_logs();
  Metadata metadata = model_metadata();
  state_.save_to(metadata);
  save_fingerprints(*run_.train, "train", metadata);
  if (run_.eval) save_fingerprints(*run_.eval, "eval", metadata);
  folder_.checkpoints().save(
      store(), {.training_state = folder_.is_kept(), .metadata = metadata},
      config_.stops_early() ? std::optional(state_.validations.best_step) : std::nullopt);
  saved_step_ = store().step();
  saved_at_ = Clock::now();
}

void Trainer::restore_best() {
  const Index best = state_.validations.best_step;
  if (!config_.stops_early() || best < 0 || best == store().step()) return;
  const std::filesystem::path path = folder_.checkpoints().path_of(best);
  try {
    // Checked first, since a restore that fails midway would take the last model with it.
    Checkpoint(path, world_).verify();
  } catch (const InputError& damage) {
    warn(fmt::format("the best checkpoint is lost ({}); keeping the last model instead", damage.what()));
    return;
  }
  Checkpoint(path, world_).restore(store());
}

Summary Trainer::finish() {
  if (folder_.is_kept()) save();
  Summary summary = summary_so_far();
  Progress last = progress({});
  restore_best();

  if (std::optional<Validation>& reported = report_ ? report_ : validation_)
    summary.evaluation = reported->of(network_);
  if (validation_) summary.skipped_rows += validation_->skipped_rows();
  if (report_) summary.skipped_rows += report_->skipped_rows();
  summary.finished = true;
  summary.growth.keys = table_totals(store()).keys;
  summary.best_step = store().step();
  summary.model_digest = store().digest();

  // After the checkpoint, so that a run that is later made longer drops this line and logs as an unbroken one
  // would.
  if (!report_ && summary.best_step == summary.last_step) last.evaluation = summary.evaluation;
  if (last.train_loss) folder_.log(last, summary.last_step != initial_step_ || !folder_.was_finished());
  folder_.finish(store(), model_metadata(), summary);
  return summary;
}

}  // namespace shardgrad::ctr::detail
