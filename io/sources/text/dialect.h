#pragma once

#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/dataset.h"

namespace shardgrad::detail {

/// How a file's text is cut into records and cells.
struct Dialect {
  std::string separator;           ///< none for libsvm and libffm, which have words, comments and no quoting
  std::optional<Quoting> quoting;  ///< if nothing, each cell is read in the way that works
  bool merges_spaces = false;      ///< a run of spaces is one separator
  bool pads_rows = false;
  /// Whether a row of separators alone is a record. Spreadsheets write empty rows so.
  bool keeps_empty_rows = false;
  std::string header;  ///< its text, which is no record where it comes again

  bool sparse() const { return separator.empty(); }
  bool decimal_comma() const { return separator.size() == 1 && separator[0] == ';'; }
  bool is_padding(char c) const { return is_space(c) && c != separator[0]; }
  /// Text hardly holds such a separator, so most programs that write it quote nothing.
  bool has_rare_separator() const {
    return separator.size() > 1 || static_cast<unsigned char>(separator[0]) < ' ';
  }
  /// Whether a quote that opens no proper quoted cell is an ordinary character, and not an error.
  bool allows_stray_quotes() const { return quoting ? quoting == Quoting::none : has_rare_separator(); }
};

}  // namespace shardgrad::detail
