// The loop of steps, validations and checkpoints that every trainer shares. job.h shows the order.

#include <chrono>

#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/divergence.h"
#include "shardgrad/apps/runs/own_code.h"
#include "shardgrad/apps/runs/reports.h"
#include "shardgrad/apps/runs/saver.h"
#include "shardgrad/apps/runs/start.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/machine.h"
#include "shardgrad/core/base/pool.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/optim/model_check.h"

namespace shardgrad::detail {
namespace {

using Clock = std::chrono::steady_clock;

class Engine {
 public:
  Engine(Job& job, const JobSettings& settings, RunFolder& folder, RunObserver& observer,
         WarningLog& warnings, const Communicator& world)
      : job_(job),
        settings_(settings),
        options_(settings.options),
        folder_(folder),
        observer_(observer),
        warnings_(warnings),
        world_(world) {}

  RunResult run() {
    try {
      start();
      return train();
    } catch (const InputError&) {
      if (step_ == state_.first_step) folder_.withdraw_if_new();
      throw;
    }
  }

 private:
  Index phase_steps() const { return state_.phase_step(step_ - state_.run_step(0)); }
  bool is_due(std::optional<Index> every) const { return every && phase_steps() % *every == 0; }
  bool validates() const { return plan_.validates && !state_.refit; }
  bool stops_early() const { return validates() && settings_.stops_early(); }
  bool will_refit() const { return stops_early() && plan_.refit != Refitting::none; }
  bool will_restart() const { return stops_early() && plan_.refit == Refitting::anew; }
  bool needs_first_weights() const {
    return will_restart() && (options_.continue_from || options_.warm_start || plan_.starts_from_files);
  }

  Saver::Needs saving_needs() const {
    const Index best = will_restart() || state_.refit ? -1 : state_.validations.best_step;
    // Of a run that cannot be resumed, only a refit needs more than the weights.
    return {.best = best,
            .spared = needs_first_weights() ? state_.first_step : best,
            .training_state = folder_.is_kept() || will_refit(),
            .is_resumed = is_resumed_};
  }

  // With early stopping, if no validation improves again.
  Index steps_left() const {
    const Index left = phase_length_ - phase_steps();
    if (!stops_early() || left <= 0) return left;
    const Index every = plan_.eval_every.value(),
                validations = plan_.patience - state_.validations.stale_validations;
    return validations > 0 ? std::min(left, validations * every - phase_steps() % every) : 0;
  }

  void start() {
    const StartedRun run = start_run(job_, settings_, folder_, world_);
    state_ = run.state;
    step_ = state_.run_step(job_.store().step());
    at_start_ = {.step = step_, .examples = state_.examples, .seconds = state_.seconds};
    is_resumed_ = run.start.kind == Start::Kind::resumed;
    if (is_resumed_ && run.new_changes == 0) saver_.saved_at_stage = state_.stage;
    plan_phase();
    if (run.ends_here) phase_length_ = phase_steps();

    require_room_for_checkpoint();
    world_.together([&] {
      for (const std::string& change : std::span(state_.changes).last(run.new_changes))
        observer_.note("changed " + change);
    });
    for (const std::string& earlier : state_.warnings) warnings_.add(earlier);
    job_.begin(run.start, state_);
    if (options_.strict) warnings_.refuse_any(world_);
  }

  void plan_phase() {
    plan_ = job_.plan();
    phase_length_ = plan_.most_steps;
    if (state_.refit)
      phase_length_ =
          std::max<Index>(1, std::llround(state_.refit->epochs * static_cast<double>(plan_.epoch_steps)));
  }

  void require_room_for_checkpoint() {
    const bool is_kept = folder_.is_kept();
    const bool saves_to_scratch = will_restart() ? needs_first_weights() : stops_early() && phase_length_ > 0;
    if (!is_kept && !saves_to_scratch) return;
    const Index bytes =
        std::max(job_.store().saved_bytes(is_kept), is_kept ? plan_.least_checkpoint_bytes : 0);
    const std::filesystem::path place = folder_.checkpoints().path_of(0).parent_path();
    world_.on_first_rank([&] {
      require_free_space(place, static_cast<double>(bytes), is_kept ? "a checkpoint" : "the best model",
                         is_kept && !options_.is_temporary ? advice("make room, or choose another `out`")
                                                           : advice("set TMPDIR, or give `out`"));
    });
  }

  // Whatever ends the run early, it first saves the steps that are done, if they are valid.
  RunResult train() {
    folder_.mark_unfinished(settings_.history.to_toml());
    folder_.open_logs(state_.metrics_bytes, state_.stage == Stage::reported ? step_ : step_ - 1,
                      job_.graph());
    try {
      // Save accepted changes now, since a kill before the next checkpoint would lose them. A refit will
      // need the weights that the run began from.
      if (is_resumed_ || needs_first_weights()) saver_.save();
      saver_.finish();
      train_phase();
      if (options_.checks_gradients) return check_gradients();
      if (will_refit() && state_.validations.best_step >= 0 && begin_refit()) train_phase();
      return finish();
    } catch (const Stopped&) {
      if (folder_.is_kept()) saver_.save();
      saver_.finish();
      return result_so_far();
    } catch (const NonFiniteError& error) {
      fail<NonFiniteError>("{}. Try {}{}", error.what(), plan_.divergence_remedy,
                           saver_.save_after(error, true));
    } catch (const TableFull& error) {
      throw TableFull(error.what() + saver_.save_after(error, false));
    } catch (const InputError& error) {
      throw InputError(error.what() + saver_.save_after(error, false));
    } catch (const Error& error) {
      throw Error(error.what() + saver_.save_after(error, false));
    }
  }

  void train_phase() {
    if (state_.stage == Stage::trained) report_step();
    while (steps_left() > 0) {
      step();
      saver_.finish(false);
      // The last checkpoint comes before the last report. That is then safe to fail, and a run that is later
      // made longer reports this step anew, as an unbroken run would have.
      if (phase_steps() == phase_length_ && folder_.is_kept()) saver_.save();
      report_step();
    }
  }

  // False if the best weights are lost, which `finish` will say.
  bool begin_refit() {
    const StopScope not_stoppable;
    saver_.finish();
    const Index best = state_.validations.best_step, best_steps = best - state_.first_step;
    const bool restarts = will_restart();
    Start from;
    if (needs_first_weights()) {
      from = {Start::Kind::resumed, options_.out,
              Checkpoint(folder_.checkpoints().path_of(state_.first_step), world_)};
      from.checkpoint->verify();
    } else if (std::string damage; !restarts) {
      from = {Start::Kind::resumed, options_.out,
              folder_.open_intact(folder_.checkpoints().path_of(best), damage)};
      if (!from.checkpoint) return false;
    }
    const double epochs = static_cast<double>(best_steps) / static_cast<double>(plan_.epoch_steps);
    world_.together([&] {
      observer_.note(fmt::format("validation was best after {:.4g} epochs; now {}", epochs,
                                 !restarts    ? "going on from there with the held-out rows"
                                 : epochs < 1 ? "training once on all rows"
                                              : "training as long on all rows"));
    });
    saver_.store_is_at_step = false;
    job_.build(from, RunPhase::refit);
    state_.refit =
        restarts ? Refit{phase_steps(), std::max(1.0, epochs)} : Refit{step_ - best, 1, best_steps};
    saver_.store_is_at_step = true;
    plan_phase();
    return true;
  }

  // What a block needs depends on its rows and on the model's code, so only trying tells.
  StepResult first_step(const Ballot& ballot) {
    const MemoryLimit limit = memory_limit(world_.node().size());
    try {
      const MemoryCeiling ceiling(limit.bytes);
      return job_.step(phase_steps(), ballot);
    } catch (const OutOfMemory&) {
      fail<InputError>("a step needs more memory than the {} that a rank has ({}); {}",
                       short_bytes(limit.bytes), limit.origin, plan_.memory_remedy);
    }
  }

  StepResult profiled_step(const Ballot& ballot) {
    const ProfileScope profiling(profile_);
    return step_ == at_start_.step ? first_step(ballot) : job_.step(phase_steps(), ballot);
  }

  void step() {
    const bool is_overdue = world_.rank() == 0 && !options_.checkpoint_every && saver_.is_overdue();
    const auto decide = [&](std::span<const Index> votes) {
      if (votes[0] > 0) throw Stopped();
      checkpoint_is_due_ = votes[1] > 0;
    };
    const Ballot ballot{{observer_.stop_requested() ? 1 : 0, is_overdue ? 1 : 0}, decide};
    const auto is_next = [&](std::optional<Index> every) {
      return every && (phase_steps() + 1) % *every == 0;
    };
    const bool will_be_logged = is_next(options_.log_every) || (validates() && is_next(plan_.eval_every)) ||
                                phase_steps() + 1 == phase_length_;
    if (will_be_logged) job_.optimizer().measure_next_update();
    const StepResult result = profiled_step(ballot);
    state_.gradient_norms =
        will_be_logged ? job_.optimizer().gradient_norms() : std::map<std::string, double>();
    if (state_.programs.empty() || state_.programs.back() != program_hash_)
      state_.programs.push_back(program_hash_);

    if (phase_steps() == 0) state_.first_loss = result.mean_loss();
    if (phase_steps() % plan_.epoch_steps == 0) state_.epoch = {};
    for (LossSum* sum : {&state_.epoch, &state_.window})
      *sum = {sum->sum + result.loss_sum, sum->examples + result.examples};
    state_.examples += result.examples;
    state_.seconds = at_start_.seconds + std::chrono::duration<double>(Clock::now() - started_at_).count();
    state_.stage = Stage::trained;
    ++step_;
    saver_.saved_at_stage.reset();
    saver_.may_have_diverged = plan_.has_bounded_loss || is_suspicious(result.mean_loss(), state_);
  }

  // The state changes only once all that can fail is done, so that a report is never half made.
  void report_step() {
    using enum Job::Report;
    const bool is_validation = validates() && is_due(plan_.eval_every);
    // The last step's line comes from `finish`.
    const bool is_logged = is_validation || (is_due(options_.log_every) && phase_steps() < phase_length_);
    const bool steers = is_validation && stops_early();
    const ValidationLoss objective = steers ? job_.objective() : ValidationLoss();
    if (is_logged) log(is_validation);

    const bool is_best = steers && state_.validations.add(objective, step_);
    state_.stage = Stage::reported;
    if (is_best || (is_validation && plan_.validation_changes_weights)) saver_.saved_at_stage.reset();
    if (is_logged) job_.reported(is_best ? best_validation : is_validation ? validation : plain);
    const bool is_routine = folder_.is_kept() && (checkpoint_is_due_ || is_due(options_.checkpoint_every));
    if (is_routine || (is_best && !will_restart())) saver_.save(!is_routine);
    if (is_validation && options_.pause_after &&
        phase_steps() / plan_.eval_every.value() >= *options_.pause_after && steps_left() > 0)
      throw Stopped();
  }

  void log(bool with_validation) {
    const double seconds = state_.seconds - at_start_.seconds;
    const auto per_second = [&](Index count) {
      return seconds > 0 ? static_cast<double>(count) / seconds : 0;
    };
    const double steps_per_second = per_second(step_ - at_start_.step);
    const RunProgress now{
        .step = step_,
        .epoch = static_cast<double>(phase_steps()) / static_cast<double>(plan_.epoch_steps),
        .examples = state_.examples,
        .seconds = state_.seconds,
        .train_loss = state_.window.mean(),
        .memory_bytes = world_.max(resident_bytes()),
        .examples_per_second = per_second(state_.examples - at_start_.examples),
        .seconds_left = steps_per_second > 0 ? static_cast<double>(steps_left()) / steps_per_second : 0,
        .gradient_norms = state_.gradient_norms};
    LogLine line = job_.report(now, with_validation);
    for (const auto& [name, norm] : now.gradient_norms)
      line.scalars.emplace_back("gradient_norms/" + name, norm);
    state_.metrics_bytes = folder_.log(step_, line);
    state_.window = {};
  }

  RunResult result_so_far() {
    state_.warnings = warnings_.of_all_ranks(world_);
    RunResult result{.state = state_,
                     .last_step = step_,
                     .checkpoint = folder_.is_kept() ? RunPaths().checkpoint(step_).string() : ""};
    result.provenance.program_hash = state_.programs.empty() ? program_hash_ : joined(state_.programs, "+");
    for (const auto& [name, data] : job_.data()) {
      if (data != nullptr) result.provenance.data[name] = DataFingerprint::of(*data).in_short();
    }
    if (options_.profile) result.profile = profile_of(profile_, step_ - at_start_.step, world_);
    return result;
  }

  // After a few steps, since weights that start at zero would hide the gradients behind them.
  RunResult check_gradients() {
    if (plan_.epoch_steps == 0) refuse("this model takes no steps, and so has no gradients");
    std::vector<std::string> wrong;
    for (const auto& [name, error] : gradient_errors(job_.store(), job_.losses_of_first_block())) {
      observer_.note(fmt::format(
          "{:<11}  {}", error ? fmt::format("{:.2f}% off", 100 * *error) : "no gradient", printable(name)));
      if (error && !(*error < kSoundModelError)) wrong.push_back(quote(name));
    }
    if (!wrong.empty())
      fail(
          "the gradients of {} are not the slopes of the loss. Check the ops of your own that follow them; "
          "stop_gradient has this effect too",
          joined(wrong, ", "));
    RunResult result = result_so_far();
    result.finished = true;
    return result;
  }

  // The line for the steps since the last one.
  void log_the_rest(bool with_validation) {
    if (state_.window.examples == 0) return;
    log(with_validation);
    job_.reported(Job::Report::plain);
  }

  void require_usable_model() {
    if (step_ == state_.first_step) return;
    if (state_.examples == 0) refuse("no row was trained on, since `skip_bad_rows` skipped them all");
    if (has_diverged(job_, state_))
      fail<NonFiniteError>(
          "the weights have diverged: by step {} they have overflowed, or the loss has grown over a "
          "hundredfold",
          state_.run_step(job_.store().step()));
  }

  RunResult finish() {
    if (folder_.is_kept()) saver_.save();
    saver_.finish();
    saver_.store_is_at_step = false;
    if (saver_.saved_at_stage == Stage::trained) folder_.log_weights(job_.store(), step_);
    const Index best = state_.validations.best_step;
    if (stops_early() && best >= 0 && best != step_) {
      log_the_rest(false);
      if (const std::optional<Checkpoint> saved = folder_.open_best(best, step_)) job_.go_back_to(*saved);
    }
    require_usable_model();
    log_the_rest(validates());

    job_.conclude(result_so_far());
    const Record record = record_of(job_, settings_);
    if (options_.strict) warnings_.refuse_any(world_);
    RunResult result = result_so_far();
    result.finished = true;
    result.best_step = state_.refit ? best : job_.store().step();
    result.model_digest = job_.store().digest();
    folder_.finish(job_.store(), record, job_.summarise(result));
    return result;
  }

  Job& job_;
  const JobSettings& settings_;
  const RunOptions& options_;
  RunFolder& folder_;
  RunObserver& observer_;
  WarningLog& warnings_;
  Communicator world_;

  std::string program_hash_ = program_hash(settings_.history.owner());
  Profile profile_{.times_ops = options_.profile};

  RunState state_;
  Index step_ = 0;  // of the run
  Plan plan_;
  Index phase_length_ = 0;
  bool is_resumed_ = false;
  RunProgress at_start_;  // as this call found it

  Saver saver_{job_, settings_, folder_, warnings_, world_, state_, step_, [this] { return saving_needs(); }};
  bool checkpoint_is_due_ = false;
  Clock::time_point started_at_ = Clock::now();
};

}  // namespace

std::optional<RunResult> run_job(Job& job, const JobSettings& settings, RunObserver& observer,
                                 const Communicator& world) {
  CallScope scope(observer, settings.options.threads);
  try {
    RunFolder folder(settings.options.out, settings.options.resume, world);
    return Engine(job, settings, folder, observer, scope.warnings(), world).run();
  } catch (const Stopped&) {
    return std::nullopt;
  }
}

}  // namespace shardgrad::detail
