#pragma once

// What a cell means.

#include <optional>
#include <string_view>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/sources/cells.h"

namespace shardgrad::detail {

/// An id loses a trailing ".0" after digits, which spreadsheets and data frames add.
inline std::string_view id_token(std::string_view cell, bool decimal_comma) {
  const std::size_t size = cell.size();
  if (size < 3 || (cell[size - 2] != '.' && !(decimal_comma && cell[size - 2] == ',')) ||
      cell[size - 1] != '0')
    return cell;
  const std::string_view head = cell.substr(0, size - 2);
  return all_digits(head.substr(head[0] == '-' ? 1 : 0)) ? head : cell;
}

/// Calls `visit` with each id between separators. ['a', b] and SQL's {a,b} read as a,b. A gap is an empty id.
template <class Visit>
void for_each_separated_id(std::string_view cell, char separator, Visit visit) {
  const auto unwrap = [](std::string_view& text, char open, char close) {
    const bool wrapped = text.size() >= 2 && text.front() == open && text.back() == close;
    if (wrapped) text = text.substr(1, text.size() - 2);
    return wrapped;
  };
  // In [a]|[b] the brackets belong to the ids.
  const bool bracketed = (cell.ends_with(']') || cell.ends_with('}')) &&
                         cell.find(cell.back()) + 1 == cell.size() &&
                         (unwrap(cell, '[', ']') || unwrap(cell, '{', '}'));
  for (bool is_last = cell.empty(); !is_last;) {
    const std::size_t end = std::min(cell.find(separator), cell.size());
    std::string_view token = trim(cell.substr(0, end));
    if (bracketed && !unwrap(token, '\'', '\'')) unwrap(token, '"', '"');
    // Several spaces are one separator.
    if (!token.empty() || separator != ' ') visit(id_token(token, false));
    is_last = end == cell.size();
    cell.remove_prefix(std::min(end + 1, cell.size()));
  }
}

/// The plain spelling of a whole number such as "+5.00", or nothing if the text is not one.
std::optional<std::string_view> whole_number(std::string_view cell, bool decimal_comma);
/// Whether the text is empty, NA, NaN, null, ? and the like.
bool is_missing(std::string_view cell);
/// Like `is_missing`, but without the words that can be a category: NA is also Namibia.
bool is_surely_missing(std::string_view cell);
/// Nothing unless all of the text is one number that float32 can hold.
std::optional<double> parse_number(std::string_view cell, bool decimal_comma = false);
/// Whether the text is letters and digits, as codes such as V57, E88.1 and 85123A are among those that are
/// numbers.
bool is_code(std::string_view cell);

/// Whether the cell is a float, or a float's text such as 1.7e+18, of a size at which 64-bit ids run
/// together.
bool is_rounded(const Cell& cell);
constexpr std::string_view kRoundedId =
    "is a float too large to tell ids apart; read the column as text or integers from its source, in pandas "
    "with dtype 'Int64'";

/// Why an id is refused that is longer than `kMostIdBytes`.
constexpr std::string_view kOverlongId = "is longer than the limit of 128 KiB for an id";

/// 1 for 1, true and yes; 0 for 0, -1, false and no.
std::optional<float> parse_boolean(std::string_view cell, bool decimal_comma);
/// Whether the text is a number or a truth value, and so hardly a name.
inline bool is_value(std::string_view cell, bool decimal_comma = false) {
  return parse_number(cell, decimal_comma) || parse_boolean(cell, false);
}

}  // namespace shardgrad::detail
