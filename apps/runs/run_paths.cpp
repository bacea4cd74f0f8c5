#include "shardgrad/apps/runs/run_paths.h"

#include "shardgrad/io/files/folders.h"

namespace shardgrad::detail {

namespace fs = std::filesystem;

std::vector<Index> checkpoint_steps(const fs::path& run) { return numbered_steps(run / "checkpoints"); }

fs::path checkpoint_in(const fs::path& run, Index step) {
  return run / "checkpoints" / ("step-" + std::to_string(step));
}

fs::path model_in(const fs::path& path) {
  if (fs::exists(committed_folder(path / "model"))) return path / "model";
  const std::vector<Index> steps = checkpoint_steps(path);
  return steps.empty() ? path : checkpoint_in(path, steps.back());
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
