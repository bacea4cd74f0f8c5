#pragma once

// What a run is certain to need, checked before its first step. Both are collectives.

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/io/sources/order.h"

namespace shardgrad::ctr::detail {

/// Adds one batch to a budget that holds the variables.
void require_memory_for_batch(MemoryBudget& memory, const Network& network, const Source& data,
                              const Batching& batching);

/// For a checkpoint in `checkpoints`, if there is such a folder, and in $TMPDIR for metrics over so many
/// rows.
void require_disk_room(const TrainConfig& config, const VariableStore& store,
                       const std::filesystem::path& checkpoints, Index validation_rows);

}  // namespace shardgrad::ctr::detail
