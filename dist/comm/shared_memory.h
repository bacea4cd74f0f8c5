#pragma once

#include <span>

#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// Zeroed memory that the ranks of a node all see. It takes no room in /dev/shm, which containers keep small,
/// and leaves nothing behind.
class SharedMemory {
 public:
  /// A collective. It is empty on all ranks if any cannot have it.
  SharedMemory(const Communicator& node, Index bytes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory() { unmap(); }

  std::span<std::byte> bytes() const { return bytes_; }

  /// Call it before writing these bytes. Small pages would cost more time than most uses of the memory save,
  /// so it asks for huge pages just ahead of them.
  void will_write(Index begin, Index end) const;

 private:
  void unmap();

  std::span<std::byte> bytes_;
};

}  // namespace shardgrad::detail
