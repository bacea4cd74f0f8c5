#pragma once

// Cutting text into records, and records into cells.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardgrad/core/base/file.h"
#include "shardgrad/core/kernels/scan.h"
#include "shardgrad/io/data/cells.h"

namespace shardgrad::detail {

constexpr Index kMostRecordBytes = Index{16} << 20;

struct Dialect {
  char separator = ',';  ///< a space for libsvm and libffm, which have comments and no quoting
  /// Whether a row of separators alone is a record. Spreadsheets write empty rows so.
  bool keeps_empty_rows = false;

  bool sparse() const { return separator == ' '; }
  bool decimal_comma() const { return separator == ';'; }
};

struct RecordEnd {
  const char* at = nullptr;  ///< before the line feed
  /// A quote that is not properly closed swallows no later lines: its record ends with its line.
  bool misquoted = false;
};

/// The end of the record at `begin`; null if the text is not `complete`, and more of it is needed to tell.
/// Needs `kScanPadding` readable bytes after `end`.
RecordEnd record_end(const char* begin, const char* end, bool complete, const Dialect& dialect);

bool is_blank(std::string_view record, const Dialect& dialect);

/// Reads a file's records in order, blank ones too, through a small buffer.
class RecordCursor {
 public:
  /// Thrown for a record that is longer than `kMostRecordBytes`.
  struct TooLong {
    Index offset;
  };

  RecordCursor(const File& file, Index offset, const Dialect& dialect)
      : file_(&file), dialect_(dialect), buffer_offset_(offset) {}

  /// Of the next record.
  Index offset() const { return buffer_offset_ + at_; }
  /// Valid until the next call, and padded.
  std::optional<std::string_view> next();
  /// Of the record that `next` gave.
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

/// Splits delimited records. Reusing one avoids allocation.
class CellSplitter {
 public:
  /// Returns what is wrong with the record, or null. The record must be padded.
  const char* split(std::string_view record, char separator);

  /// Without quotes and outer spaces. Valid until the next `split`.
  const PackedTexts& cells() const { return cells_; }
  /// As they stand in the record.
  PackedTexts written() const { return {record_.data(), ends_.data(), cells_.count}; }

 private:
  const char* split_quoted(char separator);

  std::string_view record_;
  std::vector<std::uint32_t> ends_;
  PackedTexts cells_{};
  // A record with quotes or spaces is written again without them.
  std::string clean_;
  std::vector<std::uint32_t> clean_ends_;
};

struct SparseRecord {
  std::string_view label;  ///< empty if there is none
  std::vector<SparseEntry> entries;

  /// Returns the first word that is not an entry, or nothing.
  std::optional<std::string_view> split(std::string_view record, bool with_fields);
};

}  // namespace shardgrad::detail
