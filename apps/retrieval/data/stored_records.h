#pragma once

// Records in a checkpoint: NAME/records has them end to end, and NAME/starts where each begins. A record
// begins with its key. Both functions are collectives.

#include "shardgrad/apps/retrieval/data/records.h"
#include "shardgrad/io/checkpoint.h"

namespace shardgrad::retrieval {

/// `put(i, words)` appends this rank's record i.
void store_records(const Scope& scope, Index count, const std::function<void(Index, Words&)>& put);

/// Each record is taken, in no set order, by the `rank_of` its key.
void load_records(const Checkpoint& checkpoint, const std::string& name, const Communicator& world,
                  const std::function<Index(Index)>& rank_of, const std::function<void(WordReader)>& take);

}  // namespace shardgrad::retrieval
