#pragma once

#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// The way from a rank to all others. Across nodes it has two hops: first to the rank of its own node that
/// has the same place there as the receiver has on its node, and then on from that relay. A relay merges what
/// its node has to say, so an id or a gradient leaves a node once, and a rank writes to only one rank of each
/// other node.
///
/// Rank `r` is rank `r % near.size()` of its `near`, and `r / near.size()` of its `far`.
struct Hops {
  /// A collective. A node's ranks must be consecutive, and as many on each; if not, each counts as a node.
  /// SHARDGRAD_RANKS_PER_NODE overrides what MPI says of the nodes.
  static Hops of(const Communicator& world, int threads);

  bool has_relays() const { return far.size() > 1; }
  int ranks() const { return near.size() * far.size(); }

  Communicator near;  ///< all ranks, without relays
  Communicator far;
};

}  // namespace shardgrad::detail
