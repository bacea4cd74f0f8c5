#pragma once

// What a run is certain to need, checked before its first step. Both are collectives.

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/io/sources/order.h"

namespace shardgrad::ctr::detail {

/// Adds one batch to a budget that holds the variables.
void require_memory_for_batch(MemoryBudget& memory, const Network& network, const Source& data,
                              const Batching& batching);

/// In $TMPDIR, for cold rows and for metrics over so many rows.
void require_scratch_space(const TrainConfig& config, Index validation_rows, const Communicator& world);

}  // namespace shardgrad::ctr::detail
