#pragma once

// The token under which a cell's id is hashed.

#include "shardgrad/io/schema/words.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::detail {

/// Which spellings of a column's ids are one id. It is saved with a model, whose keys thus never change.
enum class Spelling : std::uint8_t {
  exact,    ///< only 5.0 and 5
  text,     ///< also other spellings of a whole number, and the words that can only mean a missing value
  boolean,  ///< also true, True, t and 1, and every word for a missing value
  number,   ///< also 2.50 and 2.5, and every word for a missing value
  time,     ///< also the ways to write one moment, and every word for a missing value
};

/// The slow part of `plain_id`.
std::string_view respelled_id(std::string_view cell, Spelling spelling, bool decimal_comma,
                              NumberText& buffer);

/// The one spelling that stands for all of a cell's. It may lie in `buffer`.
inline std::string_view plain_id(std::string_view cell, Spelling spelling, bool decimal_comma,
                                 NumberText& buffer) {
  if (spelling == Spelling::exact) return id_token(cell, decimal_comma);
  // Most ids cannot be a missing-value word, nor a number with a fraction or an exponent.
  const bool is_plain = spelling == Spelling::text && cell.size() > 4 && cell.back() != '0' &&
                        cell.back() != '.' && cell[1] != '.' && cell[2] != '+';
  return is_plain ? cell : respelled_id(cell, spelling, decimal_comma, buffer);
}

/// The items of a cell such as [1, 2], ['a' 'b'] or (np.int64(1),), as Python and NumPy print them.
class ListLiteral {
 public:
  /// False if the text is no such list.
  bool parse(std::string_view text);

  std::vector<std::string_view> items;
  bool is_abridged = false;  ///< as NumPy prints a long array: [0 1 ... 998 999]
};

/// Calls `visit` with each entry of a list-valued cell, which is empty for a gap. A typed list needs no
/// separator, and a number is a list of one. Returns false for a list whose middle was left out.
template <class Visit>
bool for_each_list_entry(const Cell& cell, char separator, Spelling spelling, Visit visit) {
  NumberText buffer;
  if (separator == kBetweenWords) {
    for (const Cell& part : cell.kind == Cell::Kind::list ? cell.items() : std::span(&cell, 1)) {
      if (const std::string_view text = spelled(part, buffer); !is_missing(text)) for_each_word(text, visit);
    }
    return true;
  }
  if (cell.kind == Cell::Kind::list) {
    for (const Cell& item : cell.items()) visit(id_token(spelled(item, buffer), false));
    return true;
  }
  const std::string_view text = spelled(cell, buffer);
  if (spelling != Spelling::exact) {
    if (is_surely_missing(text)) return true;
    thread_local ListLiteral literal;
    if (literal.parse(text)) {
      for (const std::string_view item : literal.items) visit(item);
      return !literal.is_abridged;
    }
  }
  for_each_separated_id(text, separator, visit);
  return true;
}

/// Like `for_each_list_entry`, but without the gaps.
template <class Visit>
bool for_each_list_id(const Cell& cell, char separator, Spelling spelling, Visit visit) {
  return for_each_list_entry(cell, separator, spelling, [&](std::string_view id) {
    if (!id.empty()) visit(id);
  });
}

}  // namespace shardgrad::detail
