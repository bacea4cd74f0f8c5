#pragma once

// Tables that come in columns are turned into rows once, so that any row can be read by its number:
//
//   row     size of the rest (4 bytes) | cell... | length of each cell's value | bytes in one length (1 or 4)
//   cell    Cell::Kind (1 byte) | value
//   value   a text, a float, a double, a Moment, or for a list:
//           Cell::Kind (1 byte) | length (4 bytes) | value, ...

#include <atomic>

#include "shardgrad/core/base/file.h"
#include "shardgrad/io/sources/packed/packed_column.h"
#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// Consecutive rows that lie together in a file.
struct PackedRun {
  Index first_row;
  Index offset;
  std::uint32_t bytes;
  std::uint32_t store;
};

/// A file to which several threads append runs.
struct RunStore {
  File file;
  std::uint32_t number = 0;
  std::atomic<Index> size = 0;
};

/// Adds one column's cells in these rows.
using ColumnPacker = std::function<void(RowRange, PackedColumn&)>;

/// Adds one row's value.
using ValuePacker = std::function<void(Index row, PackedColumn&)>;

inline ColumnPacker row_by_row(ValuePacker pack) {
  return [pack = std::move(pack)](RowRange rows, PackedColumn& packed) {
    for (Index row = rows.begin; row < rows.end; ++row) pack(row, packed);
  };
}
inline void pack_nulls(RowRange rows, PackedColumn& packed) { packed.add_nulls(rows.end - rows.begin); }

class RowPacker {
 public:
  /// A run starts at each multiple of `stride`.
  RowPacker(RunStore& store, Index first_row, Index stride);

  /// Asks the columns for `rows` in order, a few at a time.
  void add(std::span<const ColumnPacker> columns, RowRange rows);
  /// Writes what is left, and gives all runs.
  std::vector<PackedRun> finish();

  Index next_row() const { return next_row_; }

 private:
  void interleave(Index rows);
  void end_row(std::size_t end);
  void end_run();
  void flush();

  RunStore* store_;
  Index next_row_;
  Index stride_;
  std::vector<PackedColumn> columns_;
  std::vector<char> buffer_;
  std::size_t row_start_ = 0;
  std::vector<PackedRun> runs_;
  std::size_t flushed_runs_ = 0;
  PackedRun open_run_;  // its offset is in the buffer, as are those of the runs that are not flushed
};

/// Cuts a packed row of so many cells, without its size. Valid until the next call on this thread.
PackedCells unpack_row(std::string_view row, std::size_t cells);

}  // namespace shardgrad::detail
