#include "shardgrad/apps/ctr/train/earlier_run.h"

#include "shardgrad/apps/ctr/network/run_paths.h"
#include "shardgrad/apps/ctr/train/run_state.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/checkpoint/saved_parts.h"

namespace shardgrad::ctr::detail {

RunToContinue run_to_continue(const std::filesystem::path& path, const Communicator& world) {
  const std::vector<Index> steps = world.all_gather(checkpoint_steps(path))[0];
  const Checkpoint newest(steps.empty() ? model_in(path) : checkpoint_in(path, steps.back()), world);
  const Metadata& saved = newest.metadata();
  if (!saved.contains("run/first_step")) {
    refuse(
        "`continue_from`: {} has no training state; name a run folder with its checkpoints, or use "
        "`warm_start`",
        path.string());
  }
  if (!steps.empty() && !std::filesystem::exists(path / "summary.json"))
    warn(advice("`continue_from`: the run in {} stopped at step {} before it had finished", path.string(),
                newest.step()));
  const Index best = RunState::from(saved).validations.best_step;

  if (!stopped_early(saved) || best < 0 || steps.empty()) return {newest, saved};
  if (std::ranges::count(steps, best) == 0) {
    refuse(
        "`continue_from`: {} has lost the checkpoint of its best model, of step {}; use `warm_start` for "
        "that model's "
        "weights, or name {} to go on from the last step",
        path.string(), best, checkpoint_in(path, steps.back()).string());
  }
  return {Checkpoint(checkpoint_in(path, best), world), saved};
}

void adopt_encodings(const DataSchema& earlier, const ColumnOptions& options, DataSchema& schema) {
  const auto is_input = [](const Column& column) {
    return column.is_numeric() || column.role == Role::categorical;
  };
  for (Column& column : schema.columns) {
    const int found = earlier.find(column.name);
    if (found < 0 || !is_input(column) || !is_input(earlier.columns[found])) continue;
    const auto names_it = [&](const std::string& name) { return same_name(name, column.name); };
    const bool chosen =
        std::ranges::any_of(options.numeric, names_it) || std::ranges::any_of(options.categorical, names_it);
    const Column& before = earlier.columns[found];
    if (!chosen) column.role = before.role;
    if (!before.is_numeric() || earlier.encoding == NumericEncoding::log) continue;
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

std::vector<std::string> take_weights(const Checkpoint& warm, const DataSchema& earlier,
                                      const std::vector<std::string>& only, const Network& network) {
  std::vector<std::string> taken;
  try {
    taken = warm.restore(network.store(), {.only = only, .training_state = false})->matched;
  } catch (const DamagedCheckpoint&) {
    throw;
  } catch (const InputError& error) {
    refuse("`warm_start`: {}; choose variables with `warm_start_only`, whose names 'shardgrad inspect' shows",
           error.what());
  }
  const Inputs before(earlier);
  const Inputs& now = network.features().inputs;
  const bool inputs_differ =
      before.dense != now.dense || before.fields != now.fields || before.lists != now.lists;
  const auto is_dense = [&](const std::string& name) { return network.store().get(name).is_replicated(); };
  if (inputs_differ && std::ranges::any_of(taken, is_dense)) {
    warn(
        advice("`warm_start`: the columns differ from the earlier run's, so dense weights may now meet other "
               "inputs; "
               "`warm_start_only '*/table'` takes only the tables"));
  }
  return taken;
}

}  // namespace shardgrad::ctr::detail
