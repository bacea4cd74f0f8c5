#pragma once

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/apps/ctr/summary.h"

namespace shardgrad::ctr::detail {

/// For a block that is being evaluated. An id is known if any of its field's tables has weights for it.
UnknownIds count_unknown_ids(const BlockData& block);

}  // namespace shardgrad::ctr::detail
