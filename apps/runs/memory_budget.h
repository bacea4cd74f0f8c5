#pragma once

#include "shardgrad/core/base/machine.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/error.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// Adds up what a rank is about to need, and throws as soon as that cannot fit. Under a control group's limit
/// the allocation itself would succeed, and the kernel would kill the rank later without a word.
class RankMemory {
 public:
  /// A collective.
  explicit RankMemory(const Communicator& world)
      : limit_(memory_limit(world.node().size())), total_(limit_.in_use) {}

  /// `what` is named if it tips the total over. `remedy` starts with a semicolon.
  void add(double bytes, std::string_view what, std::string_view remedy) {
    total_ += bytes;
    if (total_ <= limit_.bytes) return;
    fail<InputError>("a rank would need at least {} of memory, {} of it for {}, but has only {} ({}){}",
                     short_bytes(total_), short_bytes(bytes), what, short_bytes(limit_.bytes), limit_.origin,
                     remedy);
  }

 private:
  MemoryLimit limit_;
  double total_;
};

}  // namespace shardgrad::detail
