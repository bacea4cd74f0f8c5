#pragma once

#include "shardgrad/apps/ctr/train/run_folder.h"

namespace shardgrad::ctr::detail {

/// A collective that takes the store back to the run's best step: from its checkpoint, or else from the
/// model/ of a run that had finished before. If both are lost it warns and leaves the last step, unless that
/// would replace another model.
void restore_best(const VariableStore& store, Index best_step, RunFolder& folder);

}  // namespace shardgrad::ctr::detail
