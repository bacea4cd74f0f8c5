#include "shardgrad/dist/exchange/block_sums.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {
namespace {

// Zeros are really added, as `TreeSum` adds them, since that turns -0 into 0.
Tensor sum_of_two(const Tensor& left, const Tensor& right) {
  const Tensor& either = left.defined() ? left : right;
  if (!either.defined()) return {};
  const auto or_zeros = [&](const Tensor& term) {
    return term.defined() ? term : Tensor::zeros(either.shape(), either.dtype());
  };
  Tensor sum = Tensor::empty(either.shape(), either.dtype());
  with_floating("gradient", sum.dtype(), [&]<class T>() {
    const Tensor a = or_zeros(left), b = or_zeros(right);
    add(a.data<T>(), b.data<T>(), sum.size(), sum.data<T>());
  });
  return sum;
}

// Appends the largest nodes below `node` that lie within `blocks`.
void cover(Subtree node, Subtree blocks, std::vector<Subtree>& nodes) {
  if (node.end <= blocks.begin || blocks.end <= node.begin || blocks.begin == blocks.end) return;
  if (blocks.begin <= node.begin && node.end <= blocks.end) return nodes.push_back(node);
  cover(node.left(), blocks, nodes);
  cover(node.right(), blocks, nodes);
}

}  // namespace

std::vector<Subtree> largest_subtrees(Subtree blocks, Index all_blocks) {
  std::vector<Subtree> nodes;
  cover({0, all_blocks}, blocks, nodes);
  return nodes;
}

Subtree Subtree::left() const {
  return {begin, begin + static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(end - begin)) / 2)};
}

BlockSums::BlockSums(Index all_blocks, Subtree mine, Index most_bytes)
    : all_blocks_(all_blocks), mine_(mine), most_bytes_(most_bytes) {
  for (Index block = mine.begin; block < mine.end; ++block) nodes_.push_back({.end = block + 1});
}

// Freeing touches each tensor, which with many blocks would be much of a step's serial time.
BlockSums::~BlockSums() {
  parallel_for_small(std::ssize(nodes_), [&](Index i) { nodes_[i].terms.clear(); });
}

// The root is its own parent.
Subtree BlockSums::parent_of(Subtree child) const {
  Subtree parent{0, all_blocks_};
  for (Subtree node = parent; node != child;
       node = child.begin < node.left().end ? node.left() : node.right())
    parent = node;
  return parent;
}

void BlockSums::add(Index block, std::vector<Tensor> terms) {
  Index bytes = 0;
  for (const Tensor& term : terms) bytes += term.defined() ? term.byte_size() : 0;
  constexpr Index kCacheBytes = Index{1} << 20, kBlocksForEachThread = 8;
  const Index blocks = std::ssize(nodes_);
  const bool is_cached = 2 * bytes <= kCacheBytes && blocks * bytes > kCacheBytes;
  const bool adds_now =
      blocks * bytes > most_bytes_ || (is_cached && blocks >= kBlocksForEachThread * thread_count());

  for (Subtree done{block, block + 1};;) {
    std::unique_lock lock(mutex_);
    const Subtree parent = parent_of(done);
    const bool is_left = done.begin == parent.begin;
    const Subtree sibling = is_left ? parent.right() : parent.left();
    const bool is_mine = parent != done && mine_.begin <= parent.begin && parent.end <= mine_.end;
    if (!adds_now || !is_mine || !holds(sibling) || !node_at(sibling.begin).is_done) {
      node_at(done.begin) = {done.end, true, std::move(terms)};
      return;
    }
    node_at(sibling.begin).is_done = false;
    const std::vector<Tensor> others = std::exchange(node_at(sibling.begin).terms, {});
    lock.unlock();

    for (std::size_t t = 0; t < terms.size(); ++t)
      terms[t] = is_left ? sum_of_two(terms[t], others[t]) : sum_of_two(others[t], terms[t]);
    done = parent;
  }
}

const std::byte* BlockSums::sum_of(Subtree held, std::size_t term) const {
  const std::vector<Tensor>& terms = node_at(held.begin).terms;
  return term < terms.size() && terms[term].defined() ? terms[term].bytes() : nullptr;
}

bool BlockSums::has_any(std::size_t term) const {
  return std::ranges::any_of(
      nodes_, [&](const Node& node) { return term < node.terms.size() && node.terms[term].defined(); });
}

}  // namespace shardgrad::detail
