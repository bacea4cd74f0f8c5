#pragma once

// Values are packed a column at a time, where each takes the same branches as the one before it. A whole
// number is kept as its digits, since its id is their hash. A null is an empty text.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <vector>

#include "shardgrad/io/sources/cells.h"

namespace shardgrad::detail {

/// Throws if a row of so many bytes is past the limit.
void check_row_bytes(std::size_t bytes);

/// The cells of some rows in one column, with their values as row_packer.h draws them.
class PackedColumn {
 public:
  /// So many bytes can be read from the start of any value.
  static constexpr std::size_t kPadding = 16;

  void clear();

  void add_null() { put(Cell::Kind::text, {}); }
  /// As `tidy_text` leaves it.
  void add_text(std::string_view text);
  /// The same, but faster, for a text without a carriage return.
  void add_line(std::string_view text) {
    if (!has_plain_ends(text)) [[unlikely]]
      return add_text(text);
    put(Cell::Kind::text, text);
  }
  void add_truth(bool value) { put(Cell::Kind::text, value ? "true" : "false"); }

  void add_time(const Moment& value) {
    put(Cell::Kind::time, {reinterpret_cast<const char*>(&value), sizeof value});
  }

  template <class Integer>
  void add_integer(Integer value) {
    char* const start = begin_value(sizeof(NumberText));
    end_value(Cell::Kind::text, std::to_chars(start, start + sizeof(NumberText), value).ptr - start);
  }

  template <class Real>
  void add_real(Real value) {
    if (std::isnan(value)) return add_null();
    // A column of counts with gaps is a column of floats to pandas.
    if (!is_in_list_ && !std::signbit(value) && value < 1e7 &&
        static_cast<Real>(static_cast<int>(value)) == value)
      return add_integer(static_cast<int>(value));
    put(sizeof(Real) == sizeof(float) ? Cell::Kind::float32 : Cell::Kind::float64,
        {reinterpret_cast<const char*>(&value), sizeof value});
  }

  /// Values are the list's items until `end_list`.
  void begin_list() { is_in_list_ = true; }
  void end_list();

  /// Many cells at once, which is faster.
  void add_nulls(std::size_t count) { std::fill_n(add_text_cells(count), count, used_); }
  void add_all(std::span<const std::string_view> texts);
  void add_all(std::span<const std::int64_t> integers);
  /// Moves the cells, which must be texts, to the places that hold a 1. Those with a 0 get nulls.
  void spread(std::span<const std::int16_t> is_present);

  const char* bytes() const { return bytes_.data(); }
  /// Where each value starts, and then where the last one ends.
  std::span<const std::size_t> starts() const { return starts_; }
  std::span<const Cell::Kind> kinds() const { return kinds_; }

 private:
  static bool has_plain_ends(std::string_view text) {
    const auto is_plain = [](char byte) { return byte > ' ' && byte <= '~'; };
    return text.empty() || (is_plain(text.front()) && is_plain(text.back()));
  }

  char* reserve(std::size_t bytes) {
    if (used_ + bytes + kPadding > bytes_.size()) [[unlikely]]
      bytes_.resize(used_ + bytes + kPadding + used_ / 2);
    return bytes_.data() + used_;
  }
  char* begin_value(std::size_t most_bytes) {
    return reserve(PackedCells::kItemHeadBytes + most_bytes) +
           (is_in_list_ ? PackedCells::kItemHeadBytes : 0);
  }
  void end_value(Cell::Kind kind, std::size_t bytes) {
    if (is_in_list_) return end_item(kind, bytes);
    used_ += bytes;
    starts_.push_back(used_);
    kinds_.push_back(kind);
  }
  void end_item(Cell::Kind kind, std::size_t bytes);
  void put(Cell::Kind kind, std::string_view value) {
    value.copy(begin_value(value.size()), value.size());
    end_value(kind, value.size());
  }
  // Gives the entries of `starts_` that the caller must fill with their ends.
  std::size_t* add_text_cells(std::size_t count);

  std::vector<char> bytes_ = std::vector<char>(kPadding);
  std::size_t used_ = 0;
  std::vector<std::size_t> starts_{0};
  std::vector<Cell::Kind> kinds_;
  bool is_in_list_ = false;
};

}  // namespace shardgrad::detail
