#pragma once

#include "shardgrad/apps/ctr/train/run_state.h"

namespace shardgrad::ctr::detail {

/// A model that a trainer saved, ready to score.
struct SavedModel {
  /// A collective. `path` is a model, a checkpoint or a run folder; `table_memory` is as the flag.
  SavedModel(const ModelType& type, const std::filesystem::path& path, const Communicator& communicator,
             const std::string& table_memory = "");

  ModelCard card;
  std::unique_ptr<Network> network;
};

/// What people want of an output: a probability for a binary task.
float score_of(Task task, float output);

}  // namespace shardgrad::ctr::detail
