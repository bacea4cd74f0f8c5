#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace shardgrad::detail {

/// The place in which a block, or a subtree that starts at that block, has its gradient for an id.
struct GradientPlace {
  std::uint32_t place, block;
};

/// An id's gradient, and the one before it in block order.
struct Neighbours {
  GradientPlace earlier, later;
};

/// Row `from[i]` is to be added to row `to[i]`, in this order. An id's sum ends in its first place.
struct ReducePlan {
  /// Adds along the binary tree over block numbers: an id in blocks 0, 2, 3 and 6 gets (g0 + (g2 + g3)) + g6.
  /// So a rank can add the subtrees that it owns and an owner those of all ranks, with the bits of one sum
  /// over all blocks.
  void follow_tree(std::span<const Neighbours> neighbours, std::size_t places);

  std::vector<std::uint32_t> to, from;
};

/// For scratch memory, which is not worth shrinking or clearing.
template <class T>
T* at_least(std::vector<T>& scratch, std::size_t size) {
  if (scratch.size() < size) scratch.resize(size);
  return scratch.data();
}

}  // namespace shardgrad::detail
