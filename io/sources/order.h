#pragma once

// Which rows each block of each step gets: a function of the row count, the batch and block sizes, the
// seed and the epoch, and of nothing else.

#include <algorithm>
#include <optional>

#include "shardgrad/core/random.h"
#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// Cuts a number of rows into batches, and those into blocks.
struct Batching {
  Index rows;
  Index batch_size;
  Index block_size;

  Index steps() const { return (rows + batch_size - 1) / batch_size; }
  /// Also of the last batch, where some may be empty.
  Index blocks() const { return (std::min(batch_size, rows) + block_size - 1) / block_size; }
  RowRange block_rows(Index step, Index block) const;
};

/// Where a shuffle of `count` things takes `value`.
Index permute(Index value, Index count, const Random& random);

/// The rows of one block number, step after step.
///
/// To shuffle, runs of `Source::grain` rows are permuted, and each block number takes its own stretch of
/// the result. It reads that a window at a time, and mixes the rows in the window. All windows together hold
/// about 65,536 rows, drawn from all over the data.
class BlockStream {
 public:
  /// Without `shuffle`, blocks take the rows in file order.
  BlockStream(const Source& data, const Batching& batching, Index block, std::optional<Random> shuffle)
      : data_(&data), batching_(batching), block_(block), shuffle_(shuffle) {}

  /// Valid until the next call on this thread.
  std::span<const Row> read(Index epoch, Index step);

 private:
  Index rows_before(Index step, Index block) const;
  std::vector<RowRange> window_ranges(Index epoch, Index first_step, Index end_step) const;

  const Source* data_;
  Batching batching_;
  Index block_;
  std::optional<Random> shuffle_;
  RowBuffer window_;
  std::pair<Index, Index> loaded_{-1, -1};  // epoch and window
};

}  // namespace shardgrad::detail
