#pragma once

#include <cstddef>
#include <memory>

namespace shardgrad::detail {

/// 64-byte aligned memory. Freed pieces wait in the freeing thread's cache, newest first, so that a block's
/// tensors reuse memory that is already in that core's cache.
std::shared_ptr<std::byte> allocate_pooled(std::size_t bytes);

/// While it lives, that throws `std::bad_alloc` rather than take the process past so many resident bytes, for
/// which the kernel would kill it.
class MemoryCeiling {
 public:
  explicit MemoryCeiling(double bytes);
  MemoryCeiling(const MemoryCeiling&) = delete;
  MemoryCeiling& operator=(const MemoryCeiling&) = delete;
  ~MemoryCeiling();
};

}  // namespace shardgrad::detail
