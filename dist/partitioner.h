#pragma once

#include <functional>
#include <vector>

#include "shardgrad/core/shape.h"

namespace shardgrad {

/// Gives the number of shards along each axis of a variable. Only axis 0 may be split, and the other counts
/// may be left out. The store caps the count at the number of rows.
using Partitioner = std::function<std::vector<Index>(const Shape& shape, DType dtype)>;

Partitioner fixed_shards(Index count);
/// As many shards as possible, up to `max_shards`, of about `min_shard_bytes` or more.
Partitioner min_size_shards(Index min_shard_bytes, Index max_shards);
/// As few shards as keep each within `max_shard_bytes` (or one row), and no more than `max_shards`.
Partitioner max_size_shards(Index max_shard_bytes, Index max_shards = INT64_MAX);

}  // namespace shardgrad
