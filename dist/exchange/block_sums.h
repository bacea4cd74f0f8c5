#pragma once

#include <mutex>
#include <vector>

#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

/// Of `blocks` blocks, rank r takes those from `first_block(r)` up to `first_block(r + 1)`.
constexpr Index first_block(Index rank, Index ranks, Index blocks) {
  return (rank * blocks + ranks - 1) / ranks;
}

/// Blocks [begin, end): a node of the binary tree along which gradients are added.
struct Subtree {
  Index begin;
  Index end;

  /// The largest power of two that leaves something for the right.
  Subtree left() const;
  Subtree right() const { return {left().end, end}; }
  bool operator==(const Subtree&) const = default;
};

constexpr Subtree blocks_of(Index rank, Index ranks, Index blocks) {
  return {first_block(rank, ranks, blocks), first_block(rank + 1, ranks, blocks)};
}

/// The largest nodes of the tree over `all_blocks` that lie within some of them, in order.
std::vector<Subtree> largest_subtrees(Subtree blocks, Index all_blocks);

/// The dense gradients of a rank's blocks, each a list of terms, while they wait for `TreeSum`.
///
/// Keeping them all lets `TreeSum` add them in one pass. Once they pass `most_bytes`, two subtrees are added
/// as soon as both are done, so that memory follows the number of threads and not of blocks. So are terms
/// that are still in a core's cache, where each thread has several blocks. The sums are the same.
class BlockSums {
 public:
  static constexpr Index kMostBytes = Index{64} << 20;

  /// This rank has the blocks `mine` of `all_blocks`.
  BlockSums(Index all_blocks, Subtree mine, Index most_bytes = kMostBytes);

  BlockSums(const BlockSums&) = delete;
  BlockSums& operator=(const BlockSums&) = delete;
  ~BlockSums();

  /// An undefined term, like a block that is never added, counts as zeros. Threads may call it together.
  void add(Index block, std::vector<Tensor> terms);

  Index all_blocks() const { return all_blocks_; }
  /// Whether the sums of this part of the rank's blocks are held as one.
  bool holds(Subtree subtree) const { return node_at(subtree.begin).end == subtree.end; }
  /// Null for zeros.
  const std::byte* sum_of(Subtree held, std::size_t term) const;
  bool has_any(std::size_t term) const;

 private:
  // Stands for the subtree from its own block to `end`.
  struct Node {
    Index end;
    bool is_done = false;
    std::vector<Tensor> terms;
  };

  const Node& node_at(Index block) const { return nodes_[block - mine_.begin]; }
  Node& node_at(Index block) { return nodes_[block - mine_.begin]; }
  Subtree parent_of(Subtree child) const;

  Index all_blocks_;
  Subtree mine_;
  Index most_bytes_;
  std::mutex mutex_;
  std::vector<Node> nodes_;
};

}  // namespace shardgrad::detail
