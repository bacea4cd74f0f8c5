#include "shardgrad/apps/ctr/train/run_setup.h"

#include "shardgrad/apps/ctr/config/checks.h"
#include "shardgrad/apps/ctr/config/defaults.h"
#include "shardgrad/apps/ctr/network/limits.h"
#include "shardgrad/apps/ctr/network/run_paths.h"
#include "shardgrad/apps/ctr/train/earlier_run.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/kernels/target.h"
#include "shardgrad/core/log.h"

namespace shardgrad::ctr::detail {
namespace {

ColumnOptions column_options(const TrainConfig& config, const std::vector<Target>& model_targets) {
  const TrainConfig::Columns& columns = config.columns;
  const std::string label = columns.label.value_or("");
  ColumnOptions options{.targets = {{label, *columns.task, *columns.positive, columns.label_threshold}},
                        .weight = columns.weight.value_or(""),
                        .numeric = *columns.numeric,
                        .categorical = *columns.categorical,
                        .ignore = *columns.ignore,
                        .encoding = *config.model.numeric_encoding};
  for (const Target& target : model_targets) {
    if (!same_name(target.column, label)) options.targets.push_back({target.column, target.task});
  }
  for (const auto& [column, separator] : *columns.multi) options.lists.emplace_back(column, separator);
  return options;
}

class Setup {
 public:
  Setup(const ModelRegistry& models, RunSettings& settings, const TrainingData& data,
        const Communicator& world)
      : models_(models), settings_(settings), config_(settings.config), data_(data), world_(world) {}

  // Called again, with an older checkpoint, if this one proves damaged.
  void resume(const Checkpoint& checkpoint) {
    const Metadata& saved = checkpoint.metadata();
    run_.card = ModelCard::from(saved, models_, config_.run.out);
    settings_.inherit(saved, Inheritance::resume);
    open_train(run_.card.schema.hints());
    open_eval();
    require_same_data(run_.train.get(), "train", saved);
    if (config_.stops_early()) require_same_data(run_.eval.get(), "eval", saved);
    run_.state = RunState::from(saved);
    if (run_.state.fused_multiply_add != all_have_fma())
      warn(
          "this CPU and the earlier one differ in fused multiply-add, so the run will not end with an "
          "unbroken one's bits");
    restore(checkpoint);
    run_.resumed = true;

    const Index done = checkpoint.step() - run_.state.first_step;
    if (done <= total_steps(config_, batching_of(config_, run_.train->size()))) return;
    warn(fmt::format("the run has already trained {} steps, more than are asked for now; it ends there",
                     done));
    config_.training.epochs.reset();
    config_.training.steps = done;
  }

  void continue_from(const std::string& path) {
    const Checkpoint checkpoint = checkpoint_to_continue(path, world_);
    run_.card = ModelCard::from(checkpoint.metadata(), models_, path);
    settings_.inherit(checkpoint.metadata(), Inheritance::continuation);
    open_train(run_.card.schema.hints());
    open_eval();
    run_.state = {.first_step = checkpoint.step(),
                  .frozen_keys = RunState::from(checkpoint.metadata()).frozen_keys};
    restore(checkpoint);
  }

  void warm_start(const std::string& path) {
    const Checkpoint warm(model_in(path), world_);
    const DataSchema earlier = ModelCard::from(warm.metadata(), path).schema;
    settings_.inherit(warm.metadata(), Inheritance::warm_start);
    const std::vector<std::string>& only = *config_.run.warm_start_only;
    start(earlier, vectors_in(warm, only));
    run_.notes.push_back("warm start: took " +
                         joined(take_weights(warm, earlier, only, *run_.network), ", "));
  }

  void start(const DataSchema& earlier = {}, const CarriedVectors& carried = {}) {
    const ColumnOptions options = column_options(config_, models_.targets());
    open_train({.names = options.names()});
    run_.card.program = models_.program();
    world_.together([&] { run_.card.schema = infer_schema(*run_.train, options); });
    adopt_encodings(earlier, options, run_.card.schema);
    open_eval();

    run_.card.widths = read_vector_widths(config_.model, carried, world_);
    build([&](const Features& features) { return load_frozen_vectors(config_.model, carried, features); });
    const LoadedVectors loaded =
        load_pretrained(config_.model, carried, run_.network->features(), *run_.train);
    run_.state.frozen_keys = loaded.frozen_keys;
    run_.notes = loaded.notes;
  }

  Run finish() {
    run_.state.fused_multiply_add = all_have_fma();
    if (world_.max(target_has_fma() ? 1 : 0) != run_.state.fused_multiply_add)
      warn("the ranks' CPUs differ in fused multiply-add, so the bits depend on where blocks run");
    return std::move(run_);
  }

 private:
  Index all_have_fma() const { return world_.min(target_has_fma() ? 1 : 0); }
  Dataset train_data() const { return data_.train ? data_.train : Dataset::files(*config_.data.train); }
  Dataset eval_data() const { return data_.eval ? data_.eval : Dataset::files(*config_.data.eval); }

  std::shared_ptr<const Source> open(const Dataset& data, const ReadHints& known) const {
    ReadHints hints = known.overridden_by(config_.data.layout);
    hints.refuses_misquotes = *config_.data.skip_bad_rows == 0;
    hints.wants_fingerprints = !config_.run.out.empty();
    return data.open(world_, hints);
  }

  void open_train(const ReadHints& hints) {
    if (!train_data()) refuse("`train` is needed: the data to learn from");
    check_combinations(config_, static_cast<bool>(eval_data()));
    if (!run_.train) run_.train = open(train_data(), hints);
  }

  void open_eval() {
    if (run_.eval || !eval_data()) return;
    run_.eval = open(eval_data(), run_.card.schema.hints());
    world_.together([&] {
      warn_of_one_class(*run_.eval, run_.card.schema);
      warn_of_doubtful_numbers(*run_.eval, run_.card.schema);
    });
  }

  void build(const CountFrozenKeys& count_frozen_keys) {
    const RunFacts facts{.rows = run_.train->size(),
                         .schema = &run_.card.schema,
                         .has_eval = run_.eval != nullptr,
                         .is_shallow = models_.is_shallow(config_.model)};
    settings_.derive([&](TrainConfig& config) { derive_defaults(config, facts); });
    run_.network.reset();  // a damaged checkpoint may have half filled one
    run_.network = std::make_unique<Network>(
        build_with_limits({models_, config_, run_.card, world_}, count_frozen_keys));
  }

  void restore(const Checkpoint& checkpoint) {
    build([&](const Features& /*features*/) { return run_.state.frozen_keys; });
    checkpoint.restore(run_.network->store());
  }

  const ModelRegistry& models_;
  RunSettings& settings_;
  TrainConfig& config_;
  const TrainingData& data_;
  Communicator world_;
  Run run_;
};

}  // namespace

Run set_up_run(const ModelRegistry& models, RunSettings& settings, const TrainingData& data,
               RunFolder& folder, const Communicator& world) {
  Setup setup(models, settings, data, world);
  const TrainConfig::Run asked = settings.config.run;
  const auto resume = [&](const Checkpoint& checkpoint) { setup.resume(checkpoint); };
  if (asked.resume && folder.checkpoints().use_newest(resume)) return setup.finish();
  if (asked.continue_from) {
    setup.continue_from(*asked.continue_from);
  } else if (asked.warm_start) {
    setup.warm_start(*asked.warm_start);
  } else {
    setup.start();
  }
  return setup.finish();
}

}  // namespace shardgrad::ctr::detail
