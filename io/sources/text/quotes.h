#pragma once

// Where a quoted cell ends. Records and cells are both cut by these rules, so they agree.

#include "shardgrad/io/sources/text/dialect.h"

namespace shardgrad::detail {

struct QuotedCell {
  const char* closing = nullptr;  ///< the quote; null unless the cell is well formed
  const char* after = nullptr;    ///< the separator or line feed that follows it, or the end
  Quoting style = Quoting::rfc;
  bool is_unclosed = false;
  bool met_end = false;  ///< so more text could give another answer
};

/// The cell that starts with `quote`. Unless a style is given, RFC 4180 is tried first.
QuotedCell find_quoted(const char* quote, const char* end, const Dialect& dialect,
                       std::optional<Quoting> style);

/// Writes the text of a well-formed cell, and returns its end.
char* unescape(const char* quote, const QuotedCell& cell, char* out);

/// Two stray quotes, such as ditto marks, make one well-formed record of all rows between them. If a record's
/// lines look like such rows, this is the number of cells in each, and else 0.
Index width_as_rows(std::string_view lines, const Dialect& dialect);

}  // namespace shardgrad::detail
