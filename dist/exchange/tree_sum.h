#pragma once

#include <vector>

#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/dist/comm/hops.h"
#include "shardgrad/dist/exchange/block_sums.h"

namespace shardgrad::detail {

/// Adds tensors over the blocks of all ranks, along one binary tree over block numbers, so that the bits do
/// not depend on the rank count. A rank adds the subtrees that it wholly owns, and sends each peer one slice
/// of them. That one adds its slice as far as the peers' blocks reach, and with a second hop slices it again.
/// The totals are shared on the way back. So about twice the tensors' bytes leave each node. Reusing one
/// avoids allocation.
class TreeSum {
 public:
  using Messages = std::vector<Communicator::Message>;
  /// Adds other messages that are to travel with those of a hop.
  using Passengers = std::function<void(bool is_far, Messages& sends, Messages& receives)>;

  struct Term {
    Index size;
    DType dtype;
  };

  /// A collective.
  void add(const Hops& hops, const BlockSums& blocks, std::vector<Term> terms, const Passengers& passengers);
  /// Valid until the next `add`.
  std::byte* total(std::size_t term) const { return totals_.data() + starts_[term]; }

 private:
  struct Chunk {
    std::size_t term;
    Index offset;  // in bytes, within the term
    Index count;
  };

  // Some chunks of the sums over the largest subtrees of some blocks.
  struct Partial {
    Subtree blocks;
    Index first_chunk, end_chunk;
    std::byte* sums = nullptr;  // subtree after subtree

    Partial slice(int peer, int peers) const;
  };

  // The sum of a chunk over a node of the tree, or null if it must be added up.
  using Known = std::function<const std::byte*(Subtree node, Index chunk)>;

  void cut_into_chunks(int ranks);
  Index chunk_start(Index chunk) const;
  Index bytes_of(const Partial& partial) const {
    return chunk_start(partial.end_chunk) - chunk_start(partial.first_chunk);
  }
  void fill(Partial& partial, MappedBuffer* memory, const Known& known);
  Partial add_over(const Communicator& peers, const std::function<Subtree(int)>& blocks_of_peer,
                   const Partial& own, MappedBuffer* memory, Messages sends, Messages receives);
  void share(const Communicator& peers, const Partial& sliced) const;

  Index blocks_ = 0;
  std::vector<Term> terms_;
  std::vector<Index> starts_;  // of each term in the flat buffers, and the end
  std::vector<Chunk> chunks_;
  MappedBuffer of_rank_, of_node_, received_, totals_;
};

}  // namespace shardgrad::detail
