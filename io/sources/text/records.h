#pragma once

// Cutting text into records. The splitter cuts those into cells by the same rules for quotes, so the two
// agree.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardgrad/core/base/file.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/kernels/scan.h"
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
  bool keeps_blank_lines = false;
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

constexpr Index kMostRecordBytes = Index{16} << 20;

struct RecordEnd {
  const char* at = nullptr;  ///< before the line feed
  /// A quote that is not properly closed swallows no later lines: its record ends with its line.
  bool misquoted = false;
};

/// The end of the record at `begin`; null if the text is not `complete`, and more of it is needed to tell.
/// Needs `kScanPadding` readable bytes after `end`.
RecordEnd record_end(const char* begin, const char* end, bool complete, const Dialect& dialect);

/// Whether a record holds no row: it is empty, a comment, or the header again.
bool is_blank(std::string_view record, const Dialect& dialect);

/// Reads a file's records in order, blank ones too, through a small buffer.
class RecordCursor {
 public:
  /// Thrown for a record that is longer than `kMostRecordBytes`.
  struct TooLong {
    Index offset;
  };

  RecordCursor(const File& file, Index offset, Dialect dialect)
      : file_(&file), dialect_(std::move(dialect)), buffer_offset_(offset) {}

  /// Where the next record starts.
  Index offset() const { return buffer_offset_ + at_; }
  /// The next record, which is padded, and valid until the next call.
  std::optional<std::string_view> next();
  /// Whether the record that `next` gave has a quote that is not properly closed.
  bool misquoted() const { return misquoted_; }

 private:
  const File* file_;
  Dialect dialect_;
  std::string buffer_;
  Index buffer_offset_;
  Index at_ = 0;
  Index filled_ = 0;
  bool at_end_ = false;
  bool misquoted_ = false;
};

/// The line of a byte, counted from 1.
Index line_of(const File& file, Index offset);
[[noreturn]] void fail_too_long(const File& file, const std::string& path, Index offset);

}  // namespace shardgrad::detail
