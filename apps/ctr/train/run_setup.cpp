#include "shardgrad/apps/ctr/train/run_setup.h"

#include "shardgrad/apps/ctr/config/defaults.h"
#include "shardgrad/apps/ctr/network/pretrained.h"
#include "shardgrad/core/kernels/target.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/data/cell_values.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad::ctr::detail {
namespace {

namespace fs = std::filesystem;
using Inheritance = TrainFlags::Inheritance;

// Weights are of use only if the same value gives the same input as before.
void adopt_encodings(const DataSchema& earlier, const ColumnOptions& options, DataSchema& schema) {
  const auto is_input = [](const Column& column) {
    return column.is_amount() || column.role == Role::categorical;
  };
  for (Column& column : schema.columns) {
    const int found = earlier.find(column.name);
    if (found < 0 || !is_input(column) || !is_input(earlier.columns[found])) continue;
    const auto names_it = [&](const std::string& name) { return same_name(name, column.name); };
    const bool chosen =
        std::ranges::any_of(options.numeric, names_it) || std::ranges::any_of(options.categorical, names_it);
    const Column& before = earlier.columns[found];
    if (!chosen) column.role = before.role;
    if (!before.is_amount() || earlier.encoding == Encoding::log) continue;
    column.boundaries = before.boundaries;
    column.centre = before.centre;
    column.scale = before.scale;
  }
}

CarriedVectors vectors_in(const Checkpoint& warm, const std::vector<std::string>& only) {
  constexpr std::string_view kScope = "pretrained/";
  CarriedVectors carried;
  for (const SavedVariable& saved : warm.variables()) {
    if (saved.name.starts_with(kScope) && is_selected(only, saved.name))
      carried[saved.name.substr(kScope.size())] = saved.shape;
  }
  return carried;
}

// The checkpoint behind a run's model: the best one if it stopped early, and else the newest.
Checkpoint checkpoint_to_continue(const fs::path& path, const Communicator& world) {
  const std::vector<Index> steps = world.all_gather(numbered_steps(path / "checkpoints"))[0];
  const auto at = [&](Index step) {
    return Checkpoint(path / "checkpoints" / fmt::format("step-{}", step), world);
  };
  const Checkpoint newest = steps.empty() ? Checkpoint(model_in(path), world) : at(steps.back());
  const Metadata& saved = newest.metadata();
  if (!saved.contains("run/first_step")) {
    fail<InputError>(
        "--continue-from: {} has no training state; name a run folder with its checkpoints, or use "
        "--warm-start",
        path.string());
  }
  if (!steps.empty() && !fs::exists(path / "summary.json"))
    warn(fmt::format("--continue-from: the run in {} stopped at step {} before it had finished",
                     path.string(), newest.step()));
  const Index best = RunState::from(saved).best_step;
  const bool stopped_early = !saved.contains("flag/epochs") && !saved.contains("flag/steps");
  return stopped_early && std::ranges::count(steps, best) > 0 ? at(best) : newest;
}

class Setup {
 public:
  Setup(const ModelType& type, TrainFlags& flags, const Communicator& world)
      : type_(&type), flags_(&flags), world_(world) {}

  void resume(const Checkpoint& checkpoint) {
    const Metadata& saved = checkpoint.metadata();
    run.card = ModelCard::from(saved, *type_, flags_->out);
    flags_->inherit(saved, Inheritance::resume);
    open_data(run.card.schema.hints());
    require_same_data(run.train.get(), "train", saved);
    if (flags_->stops_early()) require_same_data(run.eval.get(), "eval", saved);
    run.state = RunState::from(saved);
    if (run.state.fused_multiply_add != has_fma())
      warn(
          "this CPU and the earlier one differ in fused multiply-add, so the run will not end with an "
          "unbroken one's bits");
    restore(checkpoint);
    run.resumed = true;
    const Index done = checkpoint.step() - run.state.first_step;
    if (done <= total_steps(*flags_, batching_of(*flags_, run.train->size()))) return;
    warn(fmt::format("the run has already trained {} steps, more than are asked for now; it ends there",
                     done));
    flags_->set_total_steps(done);
  }

  void continue_from(const Checkpoint& checkpoint) {
    run.card = ModelCard::from(checkpoint.metadata(), *type_, flags_->continue_from);
    flags_->inherit(checkpoint.metadata(), Inheritance::continuation);
    open_data(run.card.schema.hints());
    run.state = {.first_step = checkpoint.step(),
                 .frozen_keys = RunState::from(checkpoint.metadata()).frozen_keys};
    restore(checkpoint);
  }

  void start(const std::string& program, const std::optional<Checkpoint>& warm) {
    const ModelCard earlier = warm ? ModelCard::from(warm->metadata(), flags_->warm_start) : ModelCard();
    if (warm) flags_->inherit(warm->metadata(), Inheritance::warm_start);
    const ColumnOptions options = flags_->column_options(type_->targets());
    open_data({.names = options.names()});
    run.card.program = type_->built_in ? "" : program;
    world_.together([&] { run.card.schema = infer_schema(*run.train, options); });
    adopt_encodings(earlier.schema, options, run.card.schema);
    open_eval();
    const CarriedVectors carried = warm ? vectors_in(*warm, flags_->warm_start_only) : CarriedVectors();
    run.card.widths = read_vector_widths(*flags_, carried, world_);
    build();
    // Frozen vectors come first, since the limits of the other tables depend on their number.
    run.state.frozen_keys = load_pretrained(*flags_, carried, *run.network, *run.train, true);
    limit_growth(*flags_, *run.network, run.state.frozen_keys);
    load_pretrained(*flags_, carried, *run.network, *run.train, false);
    if (warm) warm_up_from(*warm, earlier.schema);
  }

  Index has_fma() const { return world_.min(target_has_fma() ? 1 : 0); }

  Run run;

 private:
  void open_data(const LayoutHints& hints) {
    flags_->check();
    if (!run.train)
      run.train = std::make_unique<Dataset>(world_, flags_->train, flags_->layout.applied_to(hints),
                                            !flags_->out.empty());
    if (!run.card.schema.columns.empty()) open_eval();
  }

  void open_eval() {
    if (run.eval || flags_->eval.empty()) return;
    run.eval = std::make_unique<Dataset>(
        world_, flags_->eval, flags_->layout.applied_to(run.card.schema.hints()), !flags_->out.empty());
    world_.together([&] {
      warn_of_one_class(*run.eval, run.card.schema);
      warn_of_doubtful_numbers(*run.eval, run.card.schema);
    });
  }

  void build() {
    derive_defaults(*flags_, run.train->size(), run.card.schema, type_->is_shallow());
    run.network.reset();  // a damaged checkpoint may have half filled one
    run.network = std::make_unique<Network>(*type_, *flags_, run.card.schema, run.card.widths, world_);
  }

  void restore(const Checkpoint& checkpoint) {
    build();
    limit_growth(*flags_, *run.network, run.state.frozen_keys);
    checkpoint.restore(run.network->store());
  }

  void warm_up_from(const Checkpoint& warm, const DataSchema& earlier) const {
    try {
      const auto report =
          warm.restore(run.network->store(), {.only = flags_->warm_start_only, .training_state = false});
      if (world_.rank() == 0) fmt::print(stderr, "warm start: took {}\n", joined(report->matched, ", "));
      const Inputs before(earlier), now(run.card.schema);
      const auto is_dense = [&](const std::string& name) {
        return run.network->store().get(name).is_replicated();
      };
      if (std::tie(before.dense, before.fields, before.lists) != std::tie(now.dense, now.fields, now.lists) &&
          std::ranges::any_of(report->matched, is_dense))
        warn(
            "--warm-start: the columns differ from the earlier run's, so dense weights may now meet other "
            "inputs; --warm-start-only '*/table' takes only the tables");
    } catch (const DamagedCheckpoint&) {
      throw;
    } catch (const InputError& error) {
      fail<InputError>(
          "--warm-start: {}; choose variables with --warm-start-only, whose names `shardgrad inspect` shows",
          error.what());
    }
  }

  const ModelType* type_;
  TrainFlags* flags_;
  Communicator world_;
};

}  // namespace

Run set_up_run(const ModelType& type, const std::string& program, TrainFlags& flags, RunFolder& folder,
               const Communicator& world) {
  Setup setup(type, flags, world);
  if (!flags.resume ||
      !folder.checkpoints().use_newest([&](const Checkpoint& checkpoint) { setup.resume(checkpoint); })) {
    if (!flags.continue_from.empty()) {
      setup.continue_from(checkpoint_to_continue(flags.continue_from, world));
    } else {
      setup.start(program, flags.warm_start.empty()
                               ? std::nullopt
                               : std::optional(Checkpoint(model_in(flags.warm_start), world)));
    }
  }
  setup.run.state.fused_multiply_add = setup.has_fma();
  if (world.max(target_has_fma() ? 1 : 0) != setup.run.state.fused_multiply_add)
    warn("the ranks' CPUs differ in fused multiply-add, so the bits depend on where blocks run");
  return std::move(setup.run);
}

}  // namespace shardgrad::ctr::detail
