#pragma once

// Tables that come in columns are turned into rows once, so that any row can be read by its number:
//
//   row     size of the rest (4 bytes) | cell... | length of each cell's value | bytes in one length (1 or 4)
//   cell    Cell::Kind (1 byte) | value
//   value   a text, a float, a double, or for a list: Cell::Kind (1 byte) | length (4 bytes) | value, ...
//
// A whole number is kept as its digits, since its id is their hash. A null is an empty text.

#include <atomic>
#include <charconv>
#include <cmath>
#include <cstring>
#include <optional>
#include <vector>

#include "shardgrad/core/base/file.h"
#include "shardgrad/io/data/cells.h"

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

/// Takes cells, row by row.
class RowPacker {
 public:
  /// A run starts at each multiple of `stride`.
  RowPacker(RunStore& store, Index first_row, Index stride);

  void add_null() { put(Cell::Kind::text, {}); }
  /// As `tidy_text` leaves it.
  void add_text(std::string_view text);
  /// The same, but faster, for a text without a carriage return.
  void add_line(std::string_view text) {
    if (!text.empty() && !(is_plain(text.front()) && is_plain(text.back()))) [[unlikely]]
      return add_text(text);
    put(Cell::Kind::text, text);
  }
  void add_truth(bool value) { put(Cell::Kind::text, value ? "true" : "false"); }

  template <class Integer>
  void add_integer(Integer value) {
    char* const start = begin_value(Cell::Kind::text, sizeof(NumberText));
    end_value(std::to_chars(start, start + sizeof(NumberText), value).ptr - start);
  }

  template <class Real>
  void add_real(Real value) {
    if (std::isnan(value)) return add_null();
    // A column of counts with gaps is a column of floats to pandas.
    if (!list_start_ && !std::signbit(value) && value < 1e7 &&
        static_cast<Real>(static_cast<int>(value)) == value)
      return add_integer(static_cast<int>(value));
    put(sizeof(Real) == sizeof(float) ? Cell::Kind::float32 : Cell::Kind::float64,
        {reinterpret_cast<const char*>(&value), sizeof value});
  }

  /// Values are the list's items until `end_list`.
  void begin_list();
  void end_list();
  void end_row();
  /// Writes what is left, and gives all runs.
  std::vector<PackedRun> finish();

  Index next_row() const { return next_row_; }

 private:
  static bool is_plain(char byte) { return byte > ' ' && byte <= '~'; }

  char* room_for(std::size_t bytes) {
    if (used_ + bytes > buffer_.size()) [[unlikely]]
      grow(bytes);
    return buffer_.data() + used_;
  }
  char* begin_value(Cell::Kind kind, std::size_t most_bytes) {
    char* const at = room_for(head_bytes() + most_bytes);
    char* const value = at + head_bytes();
    *at = static_cast<char>(kind);
    return value;
  }
  void end_value(std::size_t bytes) {
    const auto length = static_cast<std::uint32_t>(bytes);
    if (list_start_) {
      std::memcpy(buffer_.data() + used_ + 1, &length, sizeof length);
    } else {
      lengths_.push_back(length);
    }
    used_ += head_bytes() + bytes;
  }
  void put(Cell::Kind kind, std::string_view value) {
    value.copy(begin_value(kind, value.size()), value.size());
    end_value(value.size());
  }
  std::size_t head_bytes() const { return list_start_ ? 1 + sizeof(std::uint32_t) : 1; }

  void grow(std::size_t bytes);
  void end_run();
  void flush();

  RunStore* store_;
  Index next_row_;
  Index stride_;
  std::vector<char> buffer_;
  std::size_t used_;
  std::size_t row_start_ = 0;
  std::optional<std::size_t> list_start_;
  std::vector<std::uint32_t> lengths_;
  std::vector<PackedRun> runs_;
  std::size_t flushed_runs_ = 0;
  PackedRun open_run_;  // its offset is in the buffer, as are those of the runs that are not flushed
};

/// Cuts a packed row of so many cells, without its size. Valid until the next call on this thread.
PackedCells unpack_row(std::string_view row, std::size_t cells);

}  // namespace shardgrad::detail
