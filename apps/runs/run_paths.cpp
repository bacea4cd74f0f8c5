#include "shardgrad/apps/runs/run_paths.h"

#include <array>

#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad::detail {

namespace fs = std::filesystem;

std::vector<Index> RunPaths::checkpoint_steps() const { return numbered_steps(checkpoints()); }

bool RunPaths::holds_a_run() const {
  const auto has_weights = [](const RunPaths& run) {
    return fs::exists(run.model()) || !run.checkpoint_steps().empty();
  };
  return fs::exists(summary()) || has_weights(*this) || has_weights(trial(1));
}

bool is_run_file(const std::string& name) {
  const RunPaths run;
  const std::array files{run.summary(), run.last_summary(), run.config(),
                         run.metrics(), run.start_record(), fs::path(".lock")};
  return is_checkpoint_file(name) || name.starts_with("events.out.tfevents") ||
         std::ranges::count(files, fs::path(name)) > 0;
}

bool is_kept_by_a_run(const fs::path& file) {
  std::error_code absent;
  const fs::path path = fs::weakly_canonical(fs::absolute(file), absent);
  const RunPaths run{path.parent_path()};
  if (fs::exists(run.folder / kManifestName, absent)) return true;
  const std::array kept{run.config(), run.metrics(), run.summary(), run.model(), run.checkpoints()};
  return std::ranges::count(kept, path) > 0 &&
         (fs::exists(run.checkpoints(), absent) || fs::exists(run.model() / kManifestName, absent));
}

fs::path model_in(const fs::path& path) {
  const RunPaths run{path};
  if (fs::exists(committed_folder(run.model()))) return run.model();
  const std::vector<Index> steps = run.checkpoint_steps();
  return steps.empty() ? path : run.checkpoint(steps.back());
}

Checkpoint open_model(const fs::path& path, const Communicator& world) {
  const auto find = [&] {
    std::string found;
    world.together([&] { found = model_in(path); });
    return world.broadcast(found);
  };
  for (std::string tried = find();;) {
    try {
      return Checkpoint(tried, world);
    } catch (const InputError&) {
      const std::string newer = find();
      if (newer == tried) throw;
      tried = newer;
    }
  }
}

}  // namespace shardgrad::detail
