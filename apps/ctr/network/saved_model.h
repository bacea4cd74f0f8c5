#pragma once

#include "shardgrad/apps/ctr/network/network.h"

namespace shardgrad::ctr::detail {

struct SavedModel {
  ModelCard card;
  Network network;
  TrainConfig config;  ///< as far as scoring needs it
};

/// A collective that makes a model that a trainer saved ready to score. `path` is a model, a checkpoint or a
/// run folder.
SavedModel load_model(const ModelRegistry& models, const std::filesystem::path& path,
                      const Communicator& world, std::optional<Index> table_memory = {});

}  // namespace shardgrad::ctr::detail
