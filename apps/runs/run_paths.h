#pragma once

#include <filesystem>
#include <vector>

#include "shardgrad/io/checkpoint.h"

namespace shardgrad::detail {

/// Only the models of train_retrieval have this in their metadata.
constexpr const char* kLogSchemaKey = "log schema";

/// The steps of a run folder's checkpoints, oldest first.
std::vector<Index> checkpoint_steps(const std::filesystem::path& run);
std::filesystem::path checkpoint_in(const std::filesystem::path& run, Index step);

/// The model in a run folder, or `path` itself if that is a checkpoint or a model.
std::filesystem::path model_in(const std::filesystem::path& path);

/// A collective that opens that, even while a trainer is replacing it.
Checkpoint open_model(const std::filesystem::path& path, const Communicator& world);

}  // namespace shardgrad::detail
