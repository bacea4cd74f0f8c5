#include "shardgrad/dist/exchange/tree_sum.h"

#include <algorithm>
#include <array>

#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {
namespace {

constexpr Index kChunkBytes = 8192;
alignas(64) constexpr std::array<std::byte, kChunkBytes> kZeros{};

// `known(node)` gives a node's sum, or null if it must be added up. The result is `out` or a known sum.
template <class T, class Known>
const T* add_node(Subtree node, Index count, const Known& known, T* out) {
  if (const std::byte* sum = known(node)) return reinterpret_cast<const T*>(sum);
  alignas(64) std::array<T, kChunkBytes / sizeof(T)> right;  // written before it is read
  const T* left = add_node(node.left(), count, known, out);
  add(left, add_node(node.right(), count, known, right.data()), count, out);
  return out;
}

template <class Known>
void add_chunk(DType dtype, Subtree node, Index count, const Known& known, std::byte* out) {
  with_floating("gradient", dtype, [&]<class T>() {
    T* to = reinterpret_cast<T*>(out);
    if (const T* sum = add_node(node, count, known, to); sum != to) std::copy_n(sum, count, to);
  });
}

}  // namespace

Index TreeSum::chunk_start(std::size_t chunk) const {
  return chunk == chunks_.size() ? starts_.back() : starts_[chunks_[chunk].term] + chunks_[chunk].offset;
}

std::span<std::byte> TreeSum::slice(std::byte* all, int rank) const {
  return {all + chunk_start(first_chunk(rank)), all + chunk_start(first_chunk(rank + 1))};
}

// The terms lie end to end in flat buffers. A chunk is small enough for its partial sums to stay in cache.
void TreeSum::cut_into_chunks() {
  starts_.assign(1, 0);
  chunks_.clear();
  for (std::size_t t = 0; t < terms_.size(); ++t) {
    const Index element = size_of(terms_[t].dtype);
    const Index bytes = terms_[t].size * element;
    for (Index at = 0; at < bytes; at += kChunkBytes)
      chunks_.push_back({t, at, std::min(kChunkBytes, bytes - at) / element});
    starts_.push_back(starts_.back() + (bytes + 63) / 64 * 64);
  }
}

std::vector<Subtree> TreeSum::subtrees_of(int rank) const {
  return largest_subtrees(blocks_of(rank, communicator_.size(), blocks_), blocks_);
}

void TreeSum::start(const Communicator& communicator, const BlockSums& blocks, std::vector<Term> terms,
                    Messages& sends, Messages& receives) {
  communicator_ = communicator;
  blocks_ = blocks.all_blocks();
  terms_ = std::move(terms);
  cut_into_chunks();

  // One flat buffer for each of this rank's subtrees. A lone rank's only subtree is the total.
  const bool is_alone = communicator.size() == 1;
  const std::vector<Subtree> mine = subtrees_of(communicator.rank());
  const Index flat_bytes = starts_.back();
  totals_.reserve_anew(flat_bytes);
  if (!is_alone) partials_.reserve_anew(flat_bytes * mine.size());
  std::byte* partials = is_alone ? totals_.data() : partials_.data();

  parallel_for(std::ssize(chunks_), [&](Index c) {
    const Chunk& chunk = chunks_[c];
    const auto held = [&](Subtree node) -> const std::byte* {
      if (!blocks.holds(node)) return nullptr;
      const std::byte* sum = blocks.sum_of(node, chunk.term);
      return sum == nullptr ? kZeros.data() : sum + chunk.offset;
    };
    for (std::size_t n = 0; n < mine.size(); ++n)
      add_chunk(terms_[chunk.term].dtype, mine[n], chunk.count, held,
                partials + n * flat_bytes + chunk_start(c));
  });
  if (!is_alone) plan_exchange(partials, sends, receives);
}

// Each rank gets its slice of every subtree's sum.
void TreeSum::plan_exchange(std::byte* partials, Messages& sends, Messages& receives) {
  const int rank = communicator_.rank();
  const std::size_t own_subtrees = subtrees_of(rank).size();
  const auto own_slice = [&](std::size_t subtree, int peer) {
    return slice(partials + subtree * starts_.back(), peer);
  };
  const std::size_t slice_bytes = own_slice(0, rank).size();
  std::size_t foreign = 0;
  for (int peer = 0; peer < communicator_.size(); ++peer)
    foreign += peer == rank ? 0 : subtrees_of(peer).size();
  received_.reserve_anew(foreign * slice_bytes);

  subtrees_.clear();
  std::byte* next = received_.data();
  for (int peer = 0; peer < communicator_.size(); ++peer) {
    const std::vector<Subtree> theirs = subtrees_of(peer);
    if (peer == rank) {
      for (std::size_t n = 0; n < own_subtrees; ++n)
        subtrees_.push_back({theirs[n], own_slice(n, rank).data()});
      continue;
    }
    for (const Subtree& subtree : theirs) {
      subtrees_.push_back({subtree, next});
      receives.push_back({peer, {next, slice_bytes}});
      next += slice_bytes;
    }
    for (std::size_t n = 0; n < own_subtrees; ++n) sends.push_back({peer, own_slice(n, peer)});
  }
}

void TreeSum::finish() {
  const int rank = communicator_.rank();
  if (communicator_.size() == 1 || chunks_.empty()) return;
  const std::size_t first = first_chunk(rank);
  parallel_for(static_cast<Index>(first_chunk(rank + 1) - first), [&](Index i) {
    const Index start = chunk_start(first + i);
    const auto received = [&](Subtree node) -> const std::byte* {
      const auto found = std::ranges::lower_bound(subtrees_, node.begin, {},
                                                  [](const SubtreeSum& sum) { return sum.subtree.begin; });
      return found->subtree == node ? found->slice + (start - chunk_start(first)) : nullptr;
    };
    const Chunk& chunk = chunks_[first + i];
    add_chunk(terms_[chunk.term].dtype, {0, blocks_}, chunk.count, received, totals_.data() + start);
  });
  Messages sends, receives;
  for (int peer = 0; peer < communicator_.size(); ++peer) {
    if (peer == rank) continue;
    sends.push_back({peer, slice(totals_.data(), rank)});
    receives.push_back({peer, slice(totals_.data(), peer)});
  }
  communicator_.exchange(sends, receives);
}

}  // namespace shardgrad::detail
