#pragma once

#include <vector>

#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/dist/communicator.h"
#include "shardgrad/dist/exchange/block_sums.h"

namespace shardgrad::detail {

/// Adds tensors over the blocks of all ranks, along one binary tree over block numbers, so that the bits do
/// not depend on the rank count. A rank adds the subtrees that it wholly owns, sends each rank one slice of
/// them, finishes its own slice and shares it: about twice the tensors' bytes leave each rank. Reusing one
/// avoids allocation.
class TreeSum {
 public:
  using Messages = std::vector<Communicator::Message>;

  struct Term {
    Index size;
    DType dtype;
  };

  /// Adds this rank's blocks, and lists the messages to exchange before `finish`.
  void start(const Communicator& communicator, const BlockSums& blocks, std::vector<Term> terms,
             Messages& sends, Messages& receives);
  /// A collective.
  void finish();
  /// Valid until the next `start`.
  std::byte* total(std::size_t term) const { return totals_.data() + starts_[term]; }

 private:
  struct Chunk {
    std::size_t term;
    Index offset;  // in bytes, within the term
    Index count;
  };

  struct SubtreeSum {
    Subtree subtree;
    const std::byte* slice;
  };

  void cut_into_chunks();
  // The largest subtrees that a rank wholly owns.
  std::vector<Subtree> subtrees_of(int rank) const;
  void plan_exchange(std::byte* partials, Messages& sends, Messages& receives);
  Index chunk_start(std::size_t chunk) const;
  std::size_t first_chunk(int rank) const { return chunks_.size() * rank / communicator_.size(); }
  std::span<std::byte> slice(std::byte* all, int rank) const;

  Communicator communicator_;
  Index blocks_ = 0;
  std::vector<Term> terms_;
  std::vector<Index> starts_;  // of each term in the flat buffers, and the end
  std::vector<Chunk> chunks_;
  MappedBuffer partials_, received_, totals_;
  // The subtrees of all ranks, in order, each with this rank's slice of its sum.
  std::vector<SubtreeSum> subtrees_;
};

}  // namespace shardgrad::detail
