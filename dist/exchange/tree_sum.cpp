#include "shardgrad/dist/exchange/tree_sum.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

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

Index TreeSum::chunk_start(Index chunk) const {
  return chunk == std::ssize(chunks_) ? starts_.back() : starts_[chunks_[chunk].term] + chunks_[chunk].offset;
}

TreeSum::Partial TreeSum::Partial::slice(int peer, int peers) const {
  const Index chunks = end_chunk - first_chunk;
  return {blocks, first_chunk + chunks * peer / peers, first_chunk + chunks * (peer + 1) / peers};
}

// The terms lie end to end in flat buffers. A chunk is small enough for its partial sums to stay in cache,
// and for each of many ranks to get about as many.
void TreeSum::cut_into_chunks(int ranks) {
  constexpr Index kChunksOfRank = 4, kLeastBytes = 512;
  Index all = 0;
  for (const Term& term : terms_) all += term.size * size_of(term.dtype);
  const Index step = std::clamp(all / ranks / kChunksOfRank / 64 * 64, kLeastBytes, kChunkBytes);
  starts_.assign(1, 0);
  chunks_.clear();
  for (std::size_t t = 0; t < terms_.size(); ++t) {
    const Index element = size_of(terms_[t].dtype);
    const Index bytes = terms_[t].size * element;
    for (Index at = 0; at < bytes; at += step)
      chunks_.push_back({t, at, std::min(step, bytes - at) / element});
    starts_.push_back(starts_.back() + (bytes + 63) / 64 * 64);
  }
}

// Without memory of its own, it is a part of the totals.
void TreeSum::fill(Partial& partial, MappedBuffer* memory, const Known& known) {
  const std::vector<Subtree> subtrees = largest_subtrees(partial.blocks, blocks_);
  const Index bytes = bytes_of(partial), start = chunk_start(partial.first_chunk);
  if (memory != nullptr) memory->reserve_anew(bytes * subtrees.size());
  partial.sums = memory != nullptr ? memory->data() : totals_.data() + start;
  parallel_for(partial.end_chunk - partial.first_chunk, [&](Index i) {
    const Index c = partial.first_chunk + i;
    for (std::size_t n = 0; n < subtrees.size(); ++n) {
      add_chunk(
          terms_[chunks_[c].term].dtype, subtrees[n], chunks_[c].count,
          [&](Subtree node) { return known(node, c); }, partial.sums + n * bytes + chunk_start(c) - start);
    }
  });
}

// Each peer gets its slice of every subtree's sum.
TreeSum::Partial TreeSum::add_over(const Communicator& peers,
                                   const std::function<Subtree(int)>& blocks_of_peer, const Partial& own,
                                   MappedBuffer* memory, Messages sends, Messages receives) {
  const auto own_slice = [&](Index subtree, int peer) {
    const Partial slice = own.slice(peer, peers.size());
    return std::span(
        own.sums + subtree * bytes_of(own) + chunk_start(slice.first_chunk) - chunk_start(own.first_chunk),
        bytes_of(slice));
  };
  Partial result = own.slice(peers.rank(), peers.size());
  result.blocks = {blocks_of_peer(0).begin, blocks_of_peer(peers.size() - 1).end};
  std::vector<std::vector<Subtree>> by_peer;
  std::size_t foreign = 0;
  for (int peer = 0; peer < peers.size(); ++peer) {
    by_peer.push_back(largest_subtrees(blocks_of_peer(peer), blocks_));
    foreign += peer == peers.rank() ? 0 : by_peer.back().size();
  }
  const auto bytes = static_cast<std::size_t>(bytes_of(result));
  received_.reserve_anew(foreign * bytes);

  std::map<Index, std::pair<Subtree, const std::byte*>> slices;  // by first block
  std::byte* next = received_.data();
  for (int peer = 0; peer < peers.size(); ++peer) {
    for (Index n = 0; const Subtree& subtree : by_peer[peer]) {
      slices[subtree.begin] = {subtree, peer == peers.rank() ? own_slice(n++, peer).data() : next};
      if (peer != peers.rank()) receives.push_back({peer, {std::exchange(next, next + bytes), bytes}});
    }
    for (Index n = 0; peer != peers.rank() && n < std::ssize(by_peer[peers.rank()]); ++n)
      sends.push_back({peer, own_slice(n, peer)});
  }
  peers.exchange(sends, receives);
  fill(result, memory, [&](Subtree node, Index chunk) -> const std::byte* {
    const auto& [subtree, slice] = slices.at(node.begin);
    return subtree == node ? slice + chunk_start(chunk) - chunk_start(result.first_chunk) : nullptr;
  });
  return result;
}

void TreeSum::share(const Communicator& peers, const Partial& sliced) const {
  const auto part_of = [&](int peer) {
    const Partial slice = sliced.slice(peer, peers.size());
    return std::span(totals_.data() + chunk_start(slice.first_chunk), bytes_of(slice));
  };
  Messages sends, receives;
  for (int peer = 0; peer < peers.size(); ++peer) {
    if (peer == peers.rank()) continue;
    sends.push_back({peer, part_of(peers.rank())});
    receives.push_back({peer, part_of(peer)});
  }
  if (!chunks_.empty()) peers.exchange(sends, receives);
}

void TreeSum::add(const Hops& hops, const BlockSums& blocks, std::vector<Term> terms,
                  const Passengers& passengers) {
  blocks_ = blocks.all_blocks();
  terms_ = std::move(terms);
  cut_into_chunks(hops.ranks());
  totals_.reserve_anew(starts_.back());
  const auto of_near_peer = [&](int peer) {
    return blocks_of(hops.far.rank() * hops.near.size() + peer, hops.ranks(), blocks_);
  };
  const auto of_far_peer = [&](int peer) { return blocks_of(peer, hops.far.size(), blocks_); };

  Partial of_rank{of_near_peer(hops.near.rank()), 0, std::ssize(chunks_)};
  fill(of_rank, hops.ranks() == 1 ? nullptr : &of_rank_, [&](Subtree node, Index c) -> const std::byte* {
    if (!blocks.holds(node)) return nullptr;
    const std::byte* sum = blocks.sum_of(node, chunks_[c].term);
    return sum == nullptr ? kZeros.data() : sum + chunks_[c].offset;
  });
  const auto add_on_hop = [&](bool is_far, const Partial& own, MappedBuffer* memory) {
    Messages sends, receives;
    passengers(is_far, sends, receives);
    const Communicator& peers = is_far ? hops.far : hops.near;
    if (peers.size() == 1) return own;
    return add_over(
        peers, [&](int peer) { return is_far ? of_far_peer(peer) : of_near_peer(peer); }, own, memory,
        std::move(sends), std::move(receives));
  };
  const Partial of_node = add_on_hop(false, of_rank, hops.has_relays() ? &of_node_ : nullptr);
  if (hops.has_relays()) {
    add_on_hop(true, of_node, nullptr);
    share(hops.far, of_node);
  }
  share(hops.near, of_rank);
}

}  // namespace shardgrad::detail
