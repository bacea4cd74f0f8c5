#pragma once

#include <filesystem>
#include <vector>

#include "shardgrad/io/checkpoint.h"

namespace shardgrad::detail {

/// The names of all that a run's folder holds.
struct RunPaths {
  using Path = std::filesystem::path;

  Path folder;

  Path model() const { return folder / "model"; }
  Path checkpoints() const { return folder / "checkpoints"; }
  Path checkpoint(Index step) const { return checkpoints() / ("step-" + std::to_string(step)); }
  /// It is there only while the run is finished.
  Path summary() const { return folder / "summary.json"; }
  /// Where it lies while the run is unfinished.
  Path last_summary() const { return folder / ".summary.old"; }
  Path config() const { return folder / "config.toml"; }
  Path metrics() const { return folder / "metrics.jsonl"; }
  Path tensorboard() const { return folder / "tensorboard"; }
  /// How the run was started, until there is a checkpoint to say so.
  Path start_record() const { return folder / ".start.json"; }
  /// The runs of a search, which count from 1.
  Path trials() const { return folder / "search"; }
  RunPaths trial(Index number) const { return {trials() / std::to_string(number)}; }

  /// Oldest first.
  std::vector<Index> checkpoint_steps() const;
  /// Whether there is work in it that a new run would destroy.
  bool holds_a_run() const;
};

/// By its name alone: whether a run writes such a file, anywhere in its folder.
bool is_run_file(const std::string& name);

/// Whether a file or folder is one that a run keeps, or lies in a checkpoint or model.
bool is_kept_by_a_run(const std::filesystem::path& file);

/// The model in a run folder, or `path` itself if that is a checkpoint or a model.
std::filesystem::path model_in(const std::filesystem::path& path);

/// A collective that opens that, even while a trainer is replacing it.
Checkpoint open_model(const std::filesystem::path& path, const Communicator& world);

}  // namespace shardgrad::detail
