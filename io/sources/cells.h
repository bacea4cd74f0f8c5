#pragma once

// The forms in which a source hands over one row.

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

constexpr Index kMostColumns = 100'000;
constexpr Index kMostListEntries = 100'000;
constexpr std::size_t kMostIdBytes = std::size_t{128} << 10;

/// A point in time.
struct Moment {
  Index whole = 0;     ///< for a date, seconds since 1970
  Index fraction = 0;  ///< in units of 1e-18

  double seconds() const { return static_cast<double>(whole) + static_cast<double>(fraction) * 1e-18; }
  auto operator<=>(const Moment&) const = default;
};

/// A value with its type. It means what its spelling would mean in a CSV file. An integer is the text of its
/// digits, since its id is their hash.
struct Cell {
  /// Packed rows hold these numbers, so they are part of the fingerprints that a run saves.
  enum class Kind : std::uint8_t { null, float32 = 2, float64, text, list, time };

  Kind kind = Kind::null;
  bool decimal_comma = false;  ///< whether a text may be a number such as 1,5
  double real = 0;             ///< never NaN, which is a null
  std::string_view text;       ///< without outer spaces
  const Cell* first_item = nullptr;
  std::size_t item_count = 0;
  Moment time;

  static Cell of(std::string_view text, bool decimal_comma = false) {
    return {.kind = Kind::text, .decimal_comma = decimal_comma, .text = text};
  }
  bool is_real() const { return kind == Kind::float32 || kind == Kind::float64; }
  std::span<const Cell> items() const { return {first_item, item_count}; }
};

/// A buffer for the spelling of any number or time.
using NumberText = std::array<char, 32>;

/// A cell as text: empty for a null, and for a number the shortest that reads back the same.
std::string_view spelled(const Cell& cell, NumberText& buffer);

/// Does to a text what reading a quoted cell does: outer spaces go, and line breaks become line feeds.
void tidy_text(std::string& text);

/// Texts that lie one byte apart in one buffer, with `kScanPadding` readable bytes after it, and as many
/// entries after `ends`.
struct PackedTexts {
  const char* text;
  const std::uint32_t* ends;  ///< each starts one byte after the end before it; so does the first
  std::size_t count;

  std::size_t size() const { return count; }
  std::string_view operator[](std::size_t i) const {
    const std::uint32_t start = ends[i] + 1;
    return {text + start, ends[i + 1] - start};
  }
};

/// A row of delimited text, still where it was read. The encoder goes from these bytes straight to features,
/// which is why text is not first turned into `Cell`s.
struct TextCells {
  PackedTexts values;   ///< without quotes and outer spaces
  PackedTexts written;  ///< as they stand in the file; none if a CSV file could not hold them so
  bool decimal_comma;
  std::size_t padded_from = SIZE_MAX;  ///< the first cell that a short row lacked

  Cell operator[](std::size_t i) const { return Cell::of(values[i], decimal_comma); }
};

/// A row as `RowPacker` wrote it. The byte before each value is its `Cell::Kind`. Cells that are always text
/// take the encoder's fast path.
struct PackedCells {
  /// Before each item of a list stand its kind and its length.
  static constexpr std::size_t kItemHeadBytes = 1 + sizeof(std::uint32_t);

  PackedTexts values;

  /// Gives a null beyond the last value. A list's items are valid until the next list on this thread.
  Cell operator[](std::size_t i) const;
};

/// An entry of a libsvm or libffm row. Its texts are padded.
struct SparseEntry {
  std::string_view field;  ///< libffm only
  std::string_view index;
  std::string_view value;
};

struct SparseCells {
  std::string_view label;   ///< empty if there is none
  std::string_view weight;  ///< empty if there is none
  std::span<const SparseEntry> entries;
  std::string_view group;  ///< after qid:, or empty
};

/// A row that cannot be cut into the cells of its part.
struct Malformed {
  std::string problem;
};

using Cells = std::variant<TextCells, PackedCells, SparseCells, Malformed>;

/// A cell of a row that is neither sparse nor malformed.
inline Cell cell_at(const Cells& cells, std::size_t i) {
  if (const auto* text = std::get_if<TextCells>(&cells)) return (*text)[i];
  return std::get<PackedCells>(cells)[i];
}

}  // namespace shardgrad::detail
