#include "shardgrad/apps/runs/start.h"

#include "shardgrad/apps/runs/divergence.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/kernels/target.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {
namespace {

class Starter {
 public:
  Starter(Job& job, const JobSettings& settings, RunFolder& folder, const Communicator& world)
      : job_(job), settings_(settings), history_(settings.history), folder_(folder), world_(world) {}

  StartedRun start() {
    const std::optional<Record> begun_as = settings_.options.resume ? find_own_past() : std::nullopt;
    if (run_.start.kind == Start::Kind::resumed) {
      reconcile_length();
    } else {
      start_without_checkpoint(begun_as);
    }
    note_fma();
    const Index step = run_.state.run_step(job_.store().step());
    for (const std::string& change : changes_)
      run_.state.changes.push_back(printable(fmt::format("at step {}: {}", step, change)));
    run_.new_changes = std::ssize(changes_);
    return std::move(run_);
  }

 private:
  Start read(Start::Kind kind, const Checkpoint& checkpoint, const std::string& path) const {
    Start start{kind, path, checkpoint, read_record(checkpoint, path, history_.own_flags())};
    start.record.require_kind(settings_.kind, path);
    if (std::ranges::any_of(checkpoint.variables(), &SavedVariable::quantized))
      fail<InputError>(
          "{} is quantized, and so only for scoring; train from the run that it was exported from", path);
    job_.check(start);
    return start;
  }

  // Loads the newest checkpoint that the run can go on from. Without one, returns how the run was begun.
  std::optional<Record> find_own_past() {
    std::optional<Record> discarded;
    while (folder_.checkpoints().use_newest([&](const Checkpoint& checkpoint) { resume_from(checkpoint); })) {
      if (!settings_.options.accept_changes || !cannot_go_on(job_, run_.state)) return std::nullopt;
      const Index step = run_.state.run_step(job_.store().step());
      warn(fmt::format("the weights had diverged by step {}; going back to before that checkpoint", step));
      // Keep its record: if no older checkpoint is left, nothing else says what the run was.
      discarded = std::exchange(run_, {}).start.record;
      folder_.record_start(*discarded);
      folder_.discard_checkpoint(step);
    }
    return discarded ? discarded : folder_.earlier_start(history_);
  }

  void resume_from(const Checkpoint& checkpoint) {
    run_.start = read(Start::Kind::resumed, checkpoint, settings_.options.out);
    const Record& record = run_.start.record;
    if (!record.run)
      fail<InputError>("the newest checkpoint in {} has no training state", settings_.options.out);
    changes_ = history_.inherit(record, Inheritance::resume);
    run_.state = *record.run;
    job_.open(run_.start);
    compare_data(record);
    if (!changes_.empty() && settings_.stops_early() && !run_.state.refit) score_best_again();
    job_.build(run_.start, run_.state.refit ? RunPhase::refit : RunPhase::first);
    // A run that will start again has kept no best model to score, so its later validations decide alone.
    if (!changes_.empty() && !run_.state.refit && job_.plan().refit == Refitting::anew)
      run_.state.validations = {};
    if (run_.state.has_counted_next_step) job_.store().mark_next_step_counted();
  }

  // Other rows or tighter limits give the best model another loss, which later validations must then beat.
  void score_best_again() {
    EarlyStopping& validations = run_.state.validations;
    if (validations.best_step < 0) return;
    Start best = run_.start;
    std::string damage;
    best.checkpoint = folder_.open_intact(folder_.paths().checkpoint(validations.best_step), damage);
    if (!best.checkpoint) return;
    job_.build(best, RunPhase::first);
    if (job_.plan().validates && job_.plan().refit != Refitting::anew)
      validations.revise_best(job_.objective().loss);
  }

  void compare_data(const Record& saved) {
    for (const auto& [name, data] : job_.data()) {
      const std::optional<std::string> change = saved.data_change(name, data);
      // Other evaluation data only changes what is reported, unless it decides when the run stops.
      if (!change || (name == "eval" && !settings_.stops_early())) continue;
      if (!settings_.options.accept_changes)
        refuse(
            "{}; resume on the same data, pass `accept_changes` if it was only corrected, or train on new "
            "data with `continue_from`",
            *change);
      changes_.push_back(name + " data");
    }
  }

  void keep_refit_length() {
    if (settings_.stops_early()) return;
    if (job_.plan().most_steps > run_.state.run_step(job_.store().step()) - run_.state.first_step)
      refuse(
          "the run in {} has stopped early, and so cannot take `epochs` or `steps`; use `continue_from` to "
          "train more",
          settings_.options.out);
    warn("the run has already trained longer than is asked for now; it ends with its refit");
    settings_.epochs.reset();
    settings_.steps.reset();
  }

  void reconcile_length() {
    if (run_.state.refit && !changes_.empty())
      warn(
          advice("the run has stopped early, so the changes only reach its refit, and not its validation; "
                 "use `continue_from` to train more"));
    if (run_.state.refit) return keep_refit_length();
    const Index done = job_.store().step() - run_.state.first_step, asked = job_.plan().most_steps;
    const bool stopped_early = run_.start.record.stops_early();
    const bool loses_best = stopped_early && !settings_.stops_early();
    if (loses_best && done < asked) {
      warn(advice("with `epochs` or `steps` the run keeps its last model, and not its best, of step {}",
                  run_.state.validations.best_step));
    }
    if (done < asked || (done == asked && !loses_best)) return;
    warn(fmt::format("the run has already trained {} steps, and no more are asked for now; it ends there{}",
                     done, stopped_early ? ", with its best model" : ""));
    run_.ends_here = true;
    settings_.epochs.reset();
    settings_.steps = stopped_early ? std::nullopt : std::optional(done);
  }

  void start_without_checkpoint(const std::optional<Record>& begun_as) {
    if (begun_as) {
      changes_ = history_.inherit(*begun_as, Inheritance::restart);
    } else {
      // Record the settings before the data is read, which can take long enough to be killed in.
      folder_.begin_anew(history_.record_of_given(settings_.kind));
    }
    if (const std::string path = settings_.options.continue_from.value_or(""); !path.empty()) {
      continue_from(path);
    } else if (const std::string warm = settings_.options.warm_start.value_or(""); !warm.empty()) {
      run_.start = read(Start::Kind::warm, open_model(warm, world_), warm);
      history_.inherit(run_.start.record, Inheritance::warm_start);
    }
    if (run_.start.kind != Start::Kind::continued) history_.set_defaults();
    job_.open(run_.start);
    if (begun_as && begun_as->data.contains("train")) compare_data(*begun_as);
    job_.build(run_.start, RunPhase::first);
    run_.state.first_step = job_.store().step();
    folder_.record_start(record_of(job_, settings_));
  }

  // The weights are those behind the earlier run's model. The settings are its newest, with all changes.
  void continue_from(const std::string& path) {
    const RunPaths earlier{path};
    const std::vector<Index> steps = world_.all_gather(earlier.checkpoint_steps())[0];
    const Checkpoint newest(steps.empty() ? model_in(path) : earlier.checkpoint(steps.back()), world_);
    run_.start = read(Start::Kind::continued, newest, path);
    const Record latest = run_.start.record;
    if (!latest.run)
      refuse(
          "`continue_from`: {} has no training state; name a run folder with its checkpoints, or use "
          "`warm_start`",
          path);
    if (!steps.empty() && !std::filesystem::exists(earlier.summary()))
      warn(advice("`continue_from`: the run in {} stopped at step {} before it had finished", path,
                  steps.back()));

    const Index best = latest.run->validations.best_step;
    if (latest.stops_early() && !latest.run->refit && best >= 0 && !steps.empty()) {
      if (std::ranges::count(steps, best) == 0)
        refuse(
            "`continue_from`: {} has lost the checkpoint of its best model, of step {}; use `warm_start` for "
            "that model's weights, or name {} to go on from the last step",
            path, best, earlier.checkpoint(steps.back()).string());
      run_.start = read(Start::Kind::continued, Checkpoint(earlier.checkpoint(best), world_), path);
    }
    history_.inherit(latest, Inheritance::continuation);
  }

  void note_fma() {
    const Index with_it = world_.sum(target_has_fma() ? 1 : 0);
    if (with_it > 0 && with_it < world_.size())
      warn("the ranks' CPUs differ in fused multiply-add, so the bits depend on where blocks run");
    const bool had_fma = std::exchange(run_.state.has_fma, with_it == world_.size());
    if (run_.start.kind == Start::Kind::resumed && had_fma != run_.state.has_fma)
      warn(
          "this CPU and the earlier one differ in fused multiply-add, so the run will not end with an "
          "unbroken one's bits");
  }

  Job& job_;
  const JobSettings& settings_;
  SettingHistory& history_;
  RunFolder& folder_;
  Communicator world_;
  StartedRun run_;
  std::vector<std::string> changes_;
};

}  // namespace

StartedRun start_run(Job& job, const JobSettings& settings, RunFolder& folder, const Communicator& world) {
  return Starter(job, settings, folder, world).start();
}

Record record_of(Job& job, const JobSettings& settings) {
  Record record = settings.history.record(settings.kind);
  for (const auto& [name, data] : job.data()) {
    if (data != nullptr) record.data[name] = DataFingerprint::of(*data);
  }
  job.describe(record);
  return record;
}

}  // namespace shardgrad::detail
