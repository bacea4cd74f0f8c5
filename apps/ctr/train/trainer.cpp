#include "shardgrad/apps/ctr/train/trainer.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>

#include "shardgrad/apps/ctr/config/defaults.h"
#include "shardgrad/apps/ctr/network/pretrained.h"
#include "shardgrad/core/log.h"

namespace shardgrad::ctr::detail {
namespace {

using namespace std::chrono_literals;

// A validation must beat the best by this share to restart the count towards --patience.
constexpr double kLeastImprovement = 1e-4;
// On separable data a log loss falls by any share for ever.
constexpr double kLeastLossChange = 1e-6;

std::atomic<bool> asked_to_stop = false;

Index resident_bytes() {
  Index mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

std::optional<double> ratio(double part, Index whole) {
  return whole > 0 ? std::optional(part / static_cast<double>(whole)) : std::nullopt;
}

std::string short_time(double seconds) {
  return seconds >= 7200  ? fmt::format("{:.1f} h", seconds / 3600)
         : seconds >= 120 ? fmt::format("{:.0f} min", seconds / 60)
                          : fmt::format("{:.0f} s", seconds);
}

}  // namespace

void catch_stop_signals() {
  for (const int number : {SIGUSR1, SIGTERM, SIGINT}) {
    struct sigaction action{};
    action.sa_handler = [](int) { asked_to_stop = true; };
    action.sa_flags = SA_RESTART | (number == SIGINT ? static_cast<int>(SA_RESETHAND) : 0);
    sigaction(number, &action, nullptr);
  }
  // A file size limit then fails the write, with a message, instead of killing the rank.
  std::signal(SIGXFSZ, SIG_IGN);
}

Trainer::Trainer(const TrainFlags& flags, Run& run, RunFolder& folder, Clock::time_point started)
    : flags_(&flags),
      run_(&run),
      state_(&run.state),
      folder_(&folder),
      world_(store().communicator()),
      optimizer_(make_optimizer(flags, store())),
      feed_(*run.train, run.card.schema, flags),
      total_steps_(total_steps(flags, feed_.batching())),
      initial_(run.state),
      initial_step_(store().step()),
      saved_step_(run.resumed ? initial_step_ : -1),
      started_(started),
      saved_at_(started),
      shown_at_(started) {
  const ParseOptions options{.group = flags.group_by};
  if (flags.holdout > 0) {
    validation_.emplace(*run.train, run.card.schema, options, holdout_of(flags, run.train->size()));
  } else if (run.eval) {
    validation_.emplace(*run.eval, run.card.schema, options);
  }
  if (run.eval) report_rows_.emplace(*run.eval, run.card.schema, options);
  if (flags.stops_early() && !validation_)
    fail<InputError>("there is nothing to validate on; give --eval, --holdout, --epochs or --steps");
}

bool Trainer::is_finished() const {
  return steps_done() >= total_steps_ ||
         (flags_->stops_early() && state_->stale_validations >= flags_->patience);
}

std::optional<Summary> Trainer::train() {
  folder_->start(*flags_, *run_->network, state_->metrics_bytes);
  if (!is_finished()) folder_->mark_unfinished();
  while (!is_finished()) {
    std::swap(profile, profile_);
    profile.since = Clock::now();
    const bool stepped = step();
    profile.enter(Phase::other);
    std::swap(profile, profile_);
    if (!stepped) {
      if (folder_->is_kept()) save();
      return std::nullopt;
    }
    after_step();
  }
  return finish();
}

bool Trainer::step() {
  Network& network = *run_->network;
  const Index done = steps_done(), epoch_steps = feed_.batching().steps();
  feed_.read(network, done);

  const bool overdue =
      world_.rank() == 0 && !flags_->has("checkpoint-every") && Clock::now() - saved_at_ > 10min;
  std::array<Index, 4> votes{0, 0, asked_to_stop ? 1 : 0, overdue ? 1 : 0};
  for (const BlockData& block : network.blocks()) {
    votes[0] += block.examples.size;
    votes[1] += std::ssize(block.examples.bad);
  }
  world_.sum(votes);
  const auto [rows, bad_rows, stops, due] = votes;
  if (stops > 0) return false;
  checkpoint_due_ = due > 0;
  // Later epochs meet the same rows again.
  if (bad_rows > 0 && done < epoch_steps) {
    BadRowCount count{flags_->skip_bad_rows, state_->skipped_rows};
    count.add(network, *run_->train);
    state_->skipped_rows = count.seen;
  }

  const double loss = network.train(optimizer_, std::max<Index>(rows, 1), feed_.batching().block_size);
  if (done % epoch_steps == 0) state_->epoch_loss = 0, state_->epoch_rows = 0;
  state_->epoch_loss += loss;
  state_->window_loss += loss;
  state_->epoch_rows += rows;
  state_->window_rows += rows;
  state_->examples += rows;
  state_->seconds = initial_.seconds + std::chrono::duration<double>(Clock::now() - started_).count();
  return true;
}

void Trainer::after_step() {
  const auto every = [&](Index steps) { return steps > 0 && steps_done() % steps == 0; };
  // The last line of the log carries the final evaluation.
  const bool logs_last = every(flags_->log_every) && steps_done() == total_steps_ && !flags_->stops_early();
  const bool validates = validation_ && (every(flags_->eval_every) || logs_last);
  bool is_best = false;
  if (validates) {
    last_evaluation_ = evaluate_on(*validation_, skipped_in_validation_);
    evaluated_step_ = store().step();
    double loss = 0;
    for (const Scoreboard::Entry& entry : last_evaluation_) loss += entry.scores.loss;
    const double least_change = flags_->task == "binary" ? kLeastLossChange : 0;
    const bool improved = loss < state_->best_loss * (1 - kLeastImprovement) - least_change;
    state_->stale_validations = improved ? 0 : state_->stale_validations + 1;
    is_best = flags_->stops_early() && loss < state_->best_loss;
    if (is_best) state_->best_loss = loss, state_->best_step = store().step();
  }
  if (validates || every(flags_->log_every)) {
    const Progress now = progress(validates ? last_evaluation_ : Evaluation());
    folder_->log(now, true);
    show(now);
    state_->window_loss = 0, state_->window_rows = 0;
  }
  if (is_best || (folder_->is_kept() && (checkpoint_due_ || every(flags_->checkpoint_every)))) save();
}

Evaluation Trainer::evaluate_on(const RowScan& rows, Index& skipped) {
  BadRowCount count{flags_->skip_bad_rows, 0, skipped < 0};
  Evaluation evaluation = evaluate(*run_->network, rows, count);
  skipped = count.seen;
  return evaluation;
}

GrowthFigures Trainer::growth() {
  const auto [keys, counts] = table_totals(store());
  state_->admitted = initial_.admitted + counts.admitted;
  state_->evicted = initial_.evicted + counts.evicted;
  return {keys, state_->admitted, state_->evicted,
          ratio(static_cast<double>(counts.memory_hits), counts.memory_hits + counts.disk_reads)};
}

Progress Trainer::progress(Evaluation evaluation) {
  const GrowthFigures figures = growth();
  return {.step = store().step(),
          .examples = state_->examples,
          .epoch = static_cast<double>(steps_done()) / static_cast<double>(feed_.batching().steps()),
          .seconds = state_->seconds,
          .train_loss = ratio(state_->window_loss, state_->window_rows),
          .growth = figures,
          .memory_bytes = world_.max(resident_bytes()),
          .evaluation = std::move(evaluation)};
}

void Trainer::show(const Progress& now) {
  if (world_.rank() != 0 || (now.evaluation.empty() && Clock::now() - shown_at_ < 5s &&
                             store().step() - initial_step_ > flags_->log_every))
    return;
  shown_at_ = Clock::now();
  const double seconds = now.seconds - initial_.seconds;
  std::string line =
      fmt::format("step {}  epoch {:.2f}  {} examples  {}/s  loss {:.4f}  {} keys", now.step, now.epoch,
                  short_count(static_cast<double>(now.examples)),
                  short_count(static_cast<double>(now.examples - initial_.examples) / seconds),
                  now.train_loss.value_or(0), short_count(static_cast<double>(now.growth.keys)));
  if (flags_->min_count > 1 || flags_->max_keys > 0 || flags_->ttl_steps > 0) {
    line += fmt::format(" ({} admitted, {} evicted)", short_count(static_cast<double>(now.growth.admitted)),
                        short_count(static_cast<double>(now.growth.evicted)));
  }
  if (now.growth.memory_hit_rate)
    line += fmt::format("  {:.1f}% memory hits", 100 * *now.growth.memory_hit_rate);
  // With early stopping, what is left if no validation improves again.
  const Index left = flags_->stops_early()
                         ? (flags_->patience - state_->stale_validations) * flags_->eval_every -
                               steps_done() % flags_->eval_every
                         : total_steps_ - steps_done();
  fmt::print(
      stderr, "{}  {}  {}{} left\n", line, short_bytes(now.memory_bytes),
      flags_->stops_early() && left > 0 ? "at least " : "",
      short_time(seconds * static_cast<double>(left) / static_cast<double>(store().step() - initial_step_)));
  if (!now.evaluation.empty()) fmt::print(stderr, "  validation: {}", to_text(now.evaluation));
}

Metadata Trainer::model_metadata() const {
  Metadata metadata;
  flags_->save_to(metadata);
  run_->card.save_to(metadata);
  return metadata;
}

void Trainer::save() {
  if (saved_step_ == store().step()) return;
  growth();
  folder_->log_weights(store());
  state_->metrics_bytes = folder_->sync_logs();
  Metadata metadata = model_metadata();
  state_->save_to(metadata);
  save_fingerprints(*run_->train, "train", metadata);
  if (run_->eval) save_fingerprints(*run_->eval, "eval", metadata);
  folder_->checkpoints().save(store(), {.training_state = folder_->is_kept(), .metadata = metadata},
                              flags_->stops_early() ? std::optional(state_->best_step) : std::nullopt);
  saved_step_ = store().step();
  saved_at_ = Clock::now();
}

void Trainer::restore_best() {
  if (!flags_->stops_early() || state_->best_step < 0 || state_->best_step == store().step()) return;
  const std::filesystem::path path = folder_->checkpoints().path_of(state_->best_step);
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
  if (folder_->is_kept()) save();
  const Index last_step = store().step();
  Summary summary{.steps = steps_done(),
                  .examples = state_->examples,
                  .train_seconds = state_->seconds,
                  .train_loss = ratio(state_->epoch_loss, state_->epoch_rows),
                  .checkpoint = folder_->is_kept() ? fmt::format("checkpoints/step-{}", last_step) : ""};
  if (flags_->profile) summary.profile = step_profile();
  Progress last = progress({});

  restore_best();
  // With both --holdout and --eval, the first steers the run and the second is reported.
  const bool apart = report_rows_ && flags_->holdout > 0;
  Index skipped_in_report = -1;
  if (apart) {
    summary.evaluation = evaluate_on(*report_rows_, skipped_in_report);
  } else if (validation_) {
    summary.evaluation = evaluated_step_ == store().step()
                             ? last_evaluation_
                             : evaluate_on(*validation_, skipped_in_validation_);
  }
  summary.skipped_rows = state_->skipped_rows + std::max<Index>(0, skipped_in_validation_) +
                         std::max<Index>(0, skipped_in_report);
  summary.growth = last.growth;
  summary.growth.keys = table_totals(store()).keys;
  summary.best_step = store().step();
  summary.model_digest = store().digest();

  // After the checkpoint, so that a run that is later made longer drops this line and logs as an unbroken one
  // would.
  if (!apart && store().step() == last_step) last.evaluation = summary.evaluation;
  if (last.train_loss) folder_->log(last, last_step != initial_step_ || !folder_->was_finished());
  folder_->finish(store(), model_metadata(), summary);
  return summary;
}

StepProfile Trainer::step_profile() const {
  const auto steps = static_cast<double>(std::max<Index>(1, store().step() - initial_step_));
  StepProfile result{.bytes = static_cast<double>(world_.max(profile_.bytes_sent)) / steps};
  result.messages = static_cast<double>(world_.max(profile_.messages_sent)) / steps;
  std::ranges::transform(profile_.seconds, result.milliseconds.begin(),
                         [&](double seconds) { return 1000 * seconds / steps; });
  return result;
}

}  // namespace shardgrad::ctr::detail
