#include "shardgrad/apps/runs/run_to_continue.h"

#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/apps/runs/saved_state.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {

RunToContinue run_to_continue(const std::filesystem::path& path, const Communicator& world,
                              const std::function<Index(const Metadata&)>& best_step_of) {
  const std::vector<Index> steps = world.all_gather(checkpoint_steps(path))[0];
  const Checkpoint newest(steps.empty() ? model_in(path) : checkpoint_in(path, steps.back()), world);
  const Metadata& saved = newest.metadata();
  const Index best = best_step_of(saved);
  if (!saved.contains("run/first_step")) {
    refuse(
        "`continue_from`: {} has no training state; name a run folder with its checkpoints, or use "
        "`warm_start`",
        path.string());
  }
  if (!steps.empty() && !std::filesystem::exists(path / "summary.json"))
    warn(advice("`continue_from`: the run in {} stopped at step {} before it had finished", path.string(),
                steps.back()));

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

}  // namespace shardgrad::detail
