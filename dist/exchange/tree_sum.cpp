#include "shardgrad/dist/exchange/tree_sum.h"

#include <array>
#include <bit>

#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {
namespace {

constexpr Index kChunkBytes = 8192;
alignas(64) constexpr std::array<std::byte, kChunkBytes> kZeros{};

// A node of the tree covers blocks [begin, end); its left child covers the largest power of two that leaves a
// right.
Index middle(Index begin, Index end) {
  return begin + static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(end - begin)) / 2);
}

// The largest nodes within [first, last), as (begin, end).
void cover(Index begin, Index end, Index first, Index last, std::vector<std::pair<Index, Index>>& nodes) {
  if (end <= first || last <= begin || first == last) return;
  if (first <= begin && end <= last) return nodes.push_back({begin, end});
  cover(begin, middle(begin, end), first, last, nodes);
  cover(middle(begin, end), end, first, last, nodes);
}

// `known(begin, end)` gives a node's sum, or null if it must be added up. The result is `out` or a known sum.
template <class T, class Known>
const T* add_node(Index begin, Index end, Index count, const Known& known, T* out) {
  if (const std::byte* sum = known(begin, end)) return reinterpret_cast<const T*>(sum);
  alignas(64) std::array<T, kChunkBytes / sizeof(T)>
      right;  // NOLINT(*-member-init): written before it is read
  const T* left = add_node(begin, middle(begin, end), count, known, out);
  add(left, add_node(middle(begin, end), end, count, known, right.data()), count, out);
  return out;
}

template <class Known>
void add_chunk(DType dtype, Index begin, Index end, Index count, const Known& known, std::byte* out) {
  with_floating("gradient", dtype, [&]<class T>() {
    T* to = reinterpret_cast<T*>(out);
    if (const T* sum = add_node(begin, end, count, known, to); sum != to) std::copy_n(sum, count, to);
  });
}

}  // namespace

Index TreeSum::chunk_start(std::size_t chunk) const {
  return chunk == chunks_.size() ? starts_.back() : starts_[chunks_[chunk].term] + chunks_[chunk].offset;
}

std::span<std::byte> TreeSum::slice(std::byte* all, int rank) const {
  return {all + chunk_start(first_chunk(rank)), all + chunk_start(first_chunk(rank + 1))};
}

void TreeSum::start(const Communicator& communicator, Index blocks, std::vector<Term> terms, Messages& sends,
                    Messages& receives) {
  communicator_ = communicator;
  blocks_ = blocks;
  terms_ = std::move(terms);
  starts_.assign(1, 0);
  chunks_.clear();
  for (std::size_t t = 0; t < terms_.size(); ++t) {
    const Index element = size_of(terms_[t].dtype), bytes = terms_[t].size * element;
    for (Index at = 0; at < bytes; at += kChunkBytes)
      chunks_.push_back({t, at, std::min(kChunkBytes, bytes - at) / element});
    starts_.push_back(starts_.back() + (bytes + 63) / 64 * 64);
  }
  const int ranks = communicator.size(), rank = communicator.rank();
  const auto nodes_of = [&](int owner) {
    std::vector<std::pair<Index, Index>> nodes;
    cover(0, blocks, first_block(owner, ranks, blocks), first_block(owner + 1, ranks, blocks), nodes);
    return nodes;
  };
  const auto mine = nodes_of(rank);
  const Index flat_bytes = starts_.back(), first = first_block(rank, ranks, blocks);
  totals_.reserve(flat_bytes);
  if (ranks > 1) partials_.reserve(flat_bytes * mine.size());
  std::byte* partials = ranks > 1 ? partials_.data() : totals_.data();

  parallel_for(std::ssize(chunks_), [&](Index c) {
    const Chunk& chunk = chunks_[c];
    const Term& term = terms_[chunk.term];
    const auto leaf = [&](Index begin, Index end) -> const std::byte* {
      if (end - begin > 1) return nullptr;
      return term.blocks[begin - first].defined() ? term.blocks[begin - first].bytes() + chunk.offset
                                                  : kZeros.data();
    };
    for (std::size_t n = 0; n < mine.size(); ++n) {
      add_chunk(term.dtype, mine[n].first, mine[n].second, chunk.count, leaf,
                partials + n * flat_bytes + chunk_start(c));
    }
  });
  for (Term& term : terms_) term.blocks.clear();
  if (ranks == 1) return;

  const std::size_t slice_bytes = slice(partials, rank).size();
  std::size_t foreign = 0;
  for (int peer = 0; peer < ranks; ++peer) foreign += peer == rank ? 0 : nodes_of(peer).size();
  received_.reserve(foreign * slice_bytes);
  std::byte* next = received_.data();
  subtrees_.clear();
  for (int peer = 0; peer < ranks; ++peer) {
    const auto theirs = nodes_of(peer);
    for (std::size_t n = 0; n < theirs.size(); ++n) {
      subtrees_.emplace_back(theirs[n].first,
                             peer == rank ? slice(partials + n * flat_bytes, rank).data() : next);
      if (peer != rank) receives.push_back({peer, {std::exchange(next, next + slice_bytes), slice_bytes}});
    }
    for (std::size_t n = 0; n < mine.size() && peer != rank; ++n)
      sends.push_back({peer, slice(partials + n * flat_bytes, peer)});
  }
}

void TreeSum::finish() {
  const int rank = communicator_.rank();
  if (communicator_.size() == 1 || chunks_.empty()) return;
  const std::size_t first = first_chunk(rank);
  parallel_for(static_cast<Index>(first_chunk(rank + 1) - first), [&](Index i) {
    const Index start = chunk_start(first + i);
    const auto subtree = [&](Index begin, Index end) -> const std::byte* {
      const auto found =
          std::ranges::lower_bound(subtrees_, begin, {}, &std::pair<Index, const std::byte*>::first);
      const Index found_end = found + 1 == subtrees_.end() ? blocks_ : (found + 1)->first;
      return found_end == end ? found->second + (start - chunk_start(first)) : nullptr;
    };
    const Chunk& chunk = chunks_[first + i];
    add_chunk(terms_[chunk.term].dtype, 0, blocks_, chunk.count, subtree, totals_.data() + start);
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
