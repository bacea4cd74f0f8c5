#pragma once

// Cutting text into records.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardgrad/core/base/file.h"
#include "shardgrad/core/kernels/scan.h"
#include "shardgrad/io/sources/text/dialect.h"

namespace shardgrad::detail {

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

}  // namespace shardgrad::detail
