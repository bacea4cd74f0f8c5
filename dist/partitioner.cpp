#include "shardgrad/dist/partitioner.h"

#include <algorithm>

#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

Index ceil_divide(Index a, Index b) { return a / b + (a % b > 0 ? 1 : 0); }

void require_positive(std::string_view partitioner, std::string_view argument, Index value) {
  if (value < 1) fail("{}: {} must be at least 1, not {}", partitioner, argument, value);
}

std::vector<Index> along_rows(const Shape& shape, Index count) {
  return {std::max<Index>(1, std::min(count, shape[0]))};
}

}  // namespace

Partitioner fixed_shards(Index count) {
  require_positive("fixed_shards", "the count", count);
  return [=](const Shape& shape, DType) { return along_rows(shape, count); };
}

Partitioner min_size_shards(Index min_shard_bytes, Index max_shards) {
  require_positive("min_size_shards", "min_shard_bytes", min_shard_bytes);
  require_positive("min_size_shards", "max_shards", max_shards);
  return [=](const Shape& shape, DType dtype) {
    return along_rows(shape,
                      std::min(max_shards, ceil_divide(shape.size() * size_of(dtype), min_shard_bytes)));
  };
}

Partitioner max_size_shards(Index max_shard_bytes, Index max_shards) {
  require_positive("max_size_shards", "max_shard_bytes", max_shard_bytes);
  require_positive("max_size_shards", "max_shards", max_shards);
  return [=](const Shape& shape, DType dtype) {
    const Index row_bytes = std::max<Index>(1, shape.from(1).size() * size_of(dtype));
    return along_rows(
        shape, std::min(max_shards, ceil_divide(shape[0], std::max<Index>(1, max_shard_bytes / row_bytes))));
  };
}

}  // namespace shardgrad
