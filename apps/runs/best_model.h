#pragma once

#include "shardgrad/apps/runs/run_folder.h"

namespace shardgrad::detail {

/// A collective that checks every byte, since a restore that fails midway would take the last model with it.
/// Sets `damage` if it returns nothing.
std::optional<Checkpoint> open_intact(const std::filesystem::path& path, const Communicator& world,
                                      std::string& damage);

/// A collective that takes the store back to the run's best step: from its checkpoint, or else from the
/// model/ of a run that had finished before. If both are lost it warns and leaves the last step, unless that
/// would replace another model.
void restore_best(const VariableStore& store, Index best_step, RunFolder& folder);

}  // namespace shardgrad::detail
