#pragma once

#include <cstddef>
#include <memory>

namespace shardgrad::detail {

/// 64-byte aligned memory. Freed pieces wait in the freeing thread's cache, newest first, so that a block's
/// tensors reuse memory that is already in that core's cache.
std::shared_ptr<std::byte> allocate_pooled(std::size_t bytes);

}  // namespace shardgrad::detail
