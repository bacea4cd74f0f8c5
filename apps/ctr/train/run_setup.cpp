#include "shardgrad/apps/ctr/train/run_setup.h"

#include "shardgrad/apps/ctr/checks/labels.h"
#include "shardgrad/apps/ctr/config/checks.h"
#include "shardgrad/apps/ctr/config/defaults.h"
#include "shardgrad/apps/ctr/network/limits.h"
#include "shardgrad/apps/ctr/train/divergence.h"
#include "shardgrad/apps/ctr/train/earlier_run.h"
#include "shardgrad/apps/ctr/train/objective.h"
#include "shardgrad/apps/ctr/train/room.h"
#include "shardgrad/apps/ctr/train/run_data.h"
#include "shardgrad/apps/runs/best_model.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/apps/runs/run_to_continue.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"

namespace shardgrad::ctr::detail {
namespace {

class Setup {
 public:
  Setup(const ModelRegistry& models, RunSettings& settings, const TrainingData& data,
        const Communicator& world)
      : models_(models), settings_(settings), config_(settings.config), data_(data), world_(world) {}

  // False if there is no checkpoint to go on from.
  bool resume(RunFolder& folder) {
    Metadata newest;
    const auto load = [&](const Checkpoint& checkpoint) {
      resume_from(checkpoint);
      newest = checkpoint.metadata();
    };
    while (folder.checkpoints().use_newest(load)) {
      TrainingFeed feed(*run_.train, run_.card.schema, config_, run_.state, world_);
      if (!config_.run.accept_changes || !cannot_go_on(*run_.network, feed, run_.state)) {
        reconcile_length(newest);
        return true;
      }
      const Index step = run_.network->store().step();
      warn(fmt::format("the weights had diverged by step {}; going back to before that checkpoint", step));
      // It may be the last, and then only this says what the run was.
      folder.start_record().write(newest);
      folder.discard_checkpoint(step);
    }
    started_as_ = newest.empty() ? folder.earlier_start(settings_) : newest;
    if (!started_as_) return false;
    run_ = {.train = run_.train, .eval = run_.eval};
    changes_ = settings_.inherit(*started_as_, Inheritance::restart);
    return false;
  }

  // Whether this is the start of a run that was begun before.
  bool restarts() const { return started_as_.has_value(); }

  void continue_from(const std::string& path) {
    const auto [checkpoint, latest] = run_to_continue(path, world_, [&](const Metadata& saved) {
      ModelCard::from(saved, path).refuse_blend(setting("continue_from"), path);
      return RunState::from(saved).validations.best_step;
    });
    run_.card = ModelCard::from(checkpoint.metadata(), models_, path);
    settings_.inherit(latest, Inheritance::continuation);
    open_train(run_.card.schema.hints());
    world_.together([&] { check_next_day(*run_.train, run_.card.schema); });
    const RunState before = RunState::from(checkpoint.metadata());
    run_.state = {.first_step = checkpoint.step(), .frozen_keys = before.frozen_keys};
    const ModelCard earlier = run_.card;
    study_data(&earlier);
    // Slots that have summed unscaled gradients need more of the same.
    if (before.weight_scale == 0) run_.state.weight_scale = 0;
    restore(checkpoint);
    run_.starts_from_model = true;
    run_.its_own_fit = own_fit_of(path, world_);
  }

  void warm_start(const std::string& path) {
    const Checkpoint warm = open_model(path, world_);
    const ModelCard card = ModelCard::from(warm.metadata(), path);
    card.refuse_blend(setting("warm_start"), path);
    const DataSchema& earlier = card.schema;
    settings_.inherit(warm.metadata(), Inheritance::warm_start);
    const std::vector<std::string>& only = *config_.run.warm_start_only;
    start(&card, vectors_in(warm, only));
    const std::vector<std::string> taken = take_weights(warm, earlier, only, *run_.network);
    run_.notes.push_back("warm start: took " + joined(taken, ", "));
    run_.notes.push_back("warm start: " + roles_taken(earlier, run_.card.schema));
    if (warm.metadata().contains("flag/negative-rate") && !config_.data.negative_rate)
      warn(advice(
          "the earlier run had `negative_rate`, and this one has not; give it again, or `negative_rate 1`"));
    run_.starts_from_model =
        only.empty() && earlier.targets.front().means_the_same_as(run_.card.schema.targets.front());
    run_.its_own_fit = Fit::from(warm.metadata(), kOwnFit);
  }

  void start(const ModelCard* earlier_card = nullptr, const CarriedVectors& carried = {}) {
    const DataSchema* earlier = earlier_card == nullptr ? nullptr : &earlier_card->schema;
    if (!config_.columns.extra_labels->empty() && !models_.takes_extra_labels(config_.model))
      refuse("`extra_labels` needs a model for several tasks: `model mmoe`, ple or esmm");
    ColumnOptions options = column_options(config_, models_.targets(), earlier);
    options.takes_more_targets = models_.takes_extra_labels(config_.model);
    open_train(options.hints());
    run_.card.program = models_.program();
    world_.together([&] { run_.card.schema = infer_schema(*run_.train, options); });
    if (earlier == nullptr) suggest_shares();
    if (earlier != nullptr) {
      adopt_encodings(*earlier, run_.card.schema);
      warn_of_new_columns(*earlier, options, run_.card.schema);
      if (run_.card.schema.targets.front().task != *config_.columns.task)
        config_.columns.task = run_.card.schema.targets.front().task;
    }
    world_.together([&] {
      warn_of_label_leaks(*run_.train, run_.card.schema);
      if (models_.is_among(config_.model, {Architecture::esmm}))
        warn_of_labels_only_after_positives(*run_.train, run_.card.schema);
    });
    study_data(earlier_card);

    study_start(*run_.train, config_, run_.card, world_);
    run_.card.widths = read_vector_widths(config_.model, carried, world_);
    build([&](const Features& features) { return load_frozen_vectors(config_.model, carried, features); });
    const LoadedVectors loaded =
        load_pretrained(config_.model, carried, run_.network->features(), *run_.train);
    run_.state.frozen_keys = loaded.frozen_keys;
    run_.notes.insert(run_.notes.end(), loaded.notes.begin(), loaded.notes.end());
  }

  Run finish() {
    if (started_as_ && started_as_->contains("data/train")) compare_data(*started_as_);
    for (const std::string& change : changes_) {
      run_.state.changes.push_back(change_at(run_.network->store().step(), change));
      run_.notes.push_back("changed " + run_.state.changes.back());
    }
    run_.has_new_changes = !changes_.empty();
    run_.state.train_rows = run_.train->size();
    require_memory_for_batch(*memory_, *run_.network, *run_.train, batching_of(config_, run_.train->size()));
    run_.state.fused_multiply_add = fma_of_all_ranks(world_);
    return std::move(run_);
  }

 private:
  void suggest_shares() {
    std::vector<Sharing> likely;
    world_.together([&] { likely = likely_shares(*run_.train, run_.card.schema); });
    const bool needs_one = config_.columns.share->empty() &&
                           models_.is_among(config_.model, {Architecture::din, Architecture::bst});
    std::vector<std::string> hints;
    for (const auto& [list, field] : likely)
      hints.push_back(
          advice("the tokens of list {} are mostly ids of {}; if they mean the same, `share {}={}` gives "
                 "them the same vectors",
                 quote(list), quote(field), printable(list), printable(field)));
    if (needs_one && !hints.empty())
      refuse("this model needs a list that shares another column's ids: {}", joined(hints, "\n  "));
    run_.notes.insert(run_.notes.end(), hints.begin(), hints.end());
  }

  // Called again, with an older checkpoint, if this one proves damaged or diverged.
  void resume_from(const Checkpoint& checkpoint) {
    const Metadata& saved = checkpoint.metadata();
    run_.card = ModelCard::from(saved, models_, config_.run.out);
    changes_ = settings_.inherit(saved, Inheritance::resume);
    open_train(run_.card.schema.hints());
    open_eval();
    run_.state = RunState::from(saved);
    compare_data(saved);
    warn_of_other_fma(run_.state.fused_multiply_add, world_);
    if (!changes_.empty() && config_.stops_early()) score_best_again();
    restore(checkpoint);
    if (run_.state.counted_step == checkpoint.step()) run_.network->store().mark_next_step_counted();
    run_.resumed = true;
  }

  // Other rows or tighter limits give it another loss, against which later validations must be held.
  void score_best_again() {
    const Index step = run_.state.validations.best_step;
    std::string damage;
    const std::optional<Checkpoint> best =
        step < 0 ? std::nullopt : open_intact(checkpoint_in(config_.run.out, step), world_, damage);
    if (!best) return;
    restore(*best);
    if (const std::unique_ptr<Validation> validation = run_.steering_validation(config_, world_))
      run_.state.validations.revise_best(Objective(config_, *run_.network).of(validation->of(*run_.network)));
  }

  void compare_data(const Metadata& saved) {
    const auto compare = [&](const Source* data, const std::string& name) {
      if (has_changed(data, name, saved, config_.run.accept_changes)) changes_.push_back(name + " data");
    };
    compare(run_.train.get(), "train");
    // It was measured on the rows that were reported on then.
    if (data_change(run_.eval.get(), "eval", saved)) run_.state.fit_before.reset();
    // Other evaluation data only changes what is reported, unless it decides when the run stops.
    if (config_.stops_early()) compare(run_.eval.get(), "eval");

    const Index rows_before = run_.state.train_rows;
    if (rows_before == 0 || rows_before == run_.train->size()) return;
    warn(
        fmt::format("the training data has {} rows now, and had {}; rows are chosen by number, so this epoch "
                    "may repeat or miss "
                    "some, and other rows are held out. Correcting rows in place avoids that",
                    run_.train->size(), rows_before));
  }

  void reconcile_length(const Metadata& saved) {
    const Index done = run_.network->store().step() - run_.state.first_step;
    const Index asked = total_steps(config_, batching_of(config_, run_.train->size()));
    const bool loses_best = stopped_early(saved) && !config_.stops_early();
    if (loses_best && done < asked) {
      warn(
          advice("with `epochs` or `steps` the run keeps its last model and not its best; the checkpoint of "
                 "step {} stays",
                 run_.state.validations.best_step));
    }
    if (done < asked || (done == asked && !loses_best)) return;
    warn(fmt::format("the run has already trained {} steps, and no more are asked for now; it ends there{}",
                     done, stopped_early(saved) ? ", with its best model" : ""));
    run_.ends_here = true;
    config_.training.epochs.reset();
    config_.training.steps = stopped_early(saved) ? std::nullopt : std::optional(done);
  }

  // For a run that starts from nothing, or from the `earlier` model.
  void study_data(const ModelCard* earlier) {
    const DataSchema& schema = run_.card.schema;
    const bool is_profile_of_use = !config_.run.out.empty() || eval_data() || earlier != nullptr;
    if (is_profile_of_use) run_.card.profile = profile_of(*run_.train, schema, config_.data, earlier, world_);
    run_.state.weight_scale = weight_scale_of(*run_.train, schema, config_.data, world_);
    std::ranges::copy(notes_on(*run_.train, schema, config_.data), std::back_inserter(run_.notes));
    open_eval();
  }

  Dataset train_data() const { return data_.train ? data_.train : Dataset::files(*config_.data.train); }
  Dataset eval_data() const { return data_.eval ? data_.eval : Dataset::files(*config_.data.eval); }

  void open_train(const ReadHints& hints) {
    if (!train_data()) refuse("`train` is needed: the data to learn from");
    check_combinations(config_, static_cast<bool>(eval_data()));
    if (!run_.train) run_.train = open_data(train_data(), hints, config_, world_);
  }

  void open_eval() {
    if (!run_.eval && eval_data()) run_.eval = open_eval_data(eval_data(), run_.card, config_, world_);
  }

  void build(const CountFrozenKeys& count_frozen_keys, const Checkpoint* to_restore = nullptr) {
    const RunFacts facts{
        .rows = run_.train->size(),
        .schema = &run_.card.schema,
        .has_eval = run_.eval != nullptr,
        .architecture = models_.is_built_in() ? std::optional(*config_.model.architecture) : std::nullopt};
    settings_.derive([&] { derive_defaults(config_, facts); });
    run_.network.reset();  // a damaged checkpoint may have half filled one
    memory_.emplace(world_, &config_.training);
    const bool is_bounded = config_.growth.table_memory || *config_.growth.max_keys > 0;
    if (to_restore != nullptr && !is_bounded)
      world_.together([&] { memory_->add_saved_rows(*to_restore, *config_.growth.row_precision); });

    run_.network = std::make_unique<Network>(
        build_with_limits({models_, config_, run_.card, world_, *memory_}, count_frozen_keys));
  }

  void restore(const Checkpoint& checkpoint) {
    build([&](const Features& /*features*/) { return run_.state.frozen_keys; }, &checkpoint);
    checkpoint.restore(run_.network->store());
  }

  const ModelRegistry& models_;
  RunSettings& settings_;
  TrainConfig& config_;
  const TrainingData& data_;
  Communicator world_;
  Run run_;
  std::optional<MemoryBudget> memory_;
  std::optional<Metadata> started_as_;
  std::vector<std::string> changes_;
};

}  // namespace

Metadata Run::description(const RunSettings& settings) const {
  Metadata metadata;
  settings.save_to(metadata);
  card.save_to(metadata);
  save_fingerprints(*train, "train", metadata);
  if (eval) save_fingerprints(*eval, "eval", metadata);
  return metadata;
}

std::unique_ptr<Validation> Run::steering_validation(const TrainConfig& config,
                                                     const Communicator& world) const {
  if (const Holdout holdout = holdout_of(config, train->size()); holdout.count > 0)
    return std::make_unique<Validation>(*train, card.schema, config.data, world, holdout);
  return eval ? std::make_unique<Validation>(*eval, card.schema, config.data, world) : nullptr;
}

Run set_up_run(const ModelRegistry& models, RunSettings& settings, const TrainingData& data,
               RunFolder& folder, const Communicator& world) {
  Setup setup(models, settings, data, world);
  if (settings.config.run.resume && setup.resume(folder)) return setup.finish();

  // Before the data is read, which can take long enough to be killed in.
  if (!setup.restarts()) folder.begin_anew(settings);
  const TrainConfig::Run asked = settings.config.run;
  if (!asked.continue_from.value_or("").empty()) {
    setup.continue_from(*asked.continue_from);
  } else if (!asked.warm_start.value_or("").empty()) {
    setup.warm_start(*asked.warm_start);
  } else {
    setup.start();
  }
  Run run = setup.finish();
  folder.start_record().write(run.description(settings));
  return run;
}

}  // namespace shardgrad::ctr::detail
