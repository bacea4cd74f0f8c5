#include "shardgrad/io/sources/order.h"

#include <bit>

#include "shardgrad/core/base/hash.h"

namespace shardgrad::detail {
namespace {

constexpr Index kWindowRows = Index{1} << 16;
// The kernel's own read-ahead gives up when several ranks take turns through a file.
constexpr Index kReadAheadRows = Index{1} << 16;

Index share(Index total, Index part, Index parts) { return static_cast<Index>(Wide(total) * part / parts); }

}  // namespace

// A Feistel network, walked until it lands in range: a permutation that needs no table.
Index permute(Index value, Index count, const Random& random) {
  const int half = (static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count))) + 1) / 2;
  const std::uint64_t mask = (1ULL << half) - 1;
  do {
    std::uint64_t left = static_cast<std::uint64_t>(value) >> half, right = value & mask;
    for (int round = 0; round < 6; ++round) {
      left ^= random.bits(right, round) & mask;
      std::swap(left, right);
    }
    value = static_cast<Index>(left << half | right);
  } while (value >= count);
  return value;
}

RowRange Batching::block_rows(Index step, Index block) const {
  const Index start = step * batch_size, end = std::min(start + batch_size, rows);
  return {std::min(start + block * block_size, end), std::min(start + (block + 1) * block_size, end)};
}

// Of the rows of a block number, those in earlier steps.
Index BlockStream::rows_before(Index step, Index block) const {
  if (step == 0) return 0;
  const RowRange full = batching_.block_rows(0, block), last = batching_.block_rows(step - 1, block);
  return (step - 1) * (full.end - full.begin) + last.end - last.begin;
}

std::vector<RowRange> BlockStream::window_ranges(Index epoch, Index first_step, Index end_step) const {
  Index stretch = 0;
  for (Index block = 0; block < block_; ++block) stretch += rows_before(batching_.steps(), block);
  const Index grain = data_->grain(), whole_runs = batching_.rows / grain,
              end = stretch + rows_before(end_step, block_);
  const Random random = shuffle_->fork(epoch);
  std::vector<RowRange> ranges;
  for (Index at = stretch + rows_before(first_step, block_); at < end;) {
    const Index run = at / grain, count = std::min(end, (run + 1) * grain) - at;
    const Index begin = (run < whole_runs ? permute(run, whole_runs, random) : run) * grain + at % grain;
    ranges.push_back({begin, begin + count});
    at += count;
  }
  return ranges;
}

std::span<const Row> BlockStream::read(Index epoch, Index step) {
  const RowRange rows = batching_.block_rows(step, block_);
  if (!shuffle_) {
    thread_local RowBuffer buffer;
    if (const Index every = kReadAheadRows / batching_.batch_size + 1; step % every == 0 && block_ == 0) {
      data_->read_ahead(
          {rows.begin + every * batching_.batch_size, rows.begin + 2 * every * batching_.batch_size});
    }
    data_->read({&rows, 1}, buffer);
    return buffer.rows;
  }
  const Index steps = batching_.steps(), most_steps = std::max<Index>(1, kWindowRows / batching_.batch_size);
  const Index windows = (steps + most_steps - 1) / most_steps, window = ((step + 1) * windows - 1) / steps;
  const auto ranges_of = [&](Index number) {
    return window_ranges(epoch, share(steps, number, windows), share(steps, number + 1, windows));
  };
  std::vector<Row>& mixed = window_.rows;
  if (loaded_ != std::pair(epoch, window)) {
    data_->read(ranges_of(window), window_);
    loaded_ = {epoch, window};
    const Random random = shuffle_->fork(epoch).fork(block_).fork(window);
    for (std::size_t i = mixed.size(); i > 1; --i) std::swap(mixed[i - 1], mixed[random.below(i, i)]);
    if (window + 1 < windows) {
      for (const RowRange& range : ranges_of(window + 1)) data_->read_ahead(range);
    }
  }
  return std::span(mixed).subspan(
      rows_before(step, block_) - rows_before(share(steps, window, windows), block_), rows.end - rows.begin);
}

}  // namespace shardgrad::detail
