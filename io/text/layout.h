#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardgrad/io/text/records.h"

namespace shardgrad::detail {

enum class Format : std::uint8_t { csv, criteo, libsvm, libffm };
std::string_view to_string(Format format);
constexpr bool is_sparse(Format format) { return format == Format::libsvm || format == Format::libffm; }

constexpr Index kCriteoNumeric = 13;
constexpr Index kCriteoColumns = 40;

/// What the user has said, or a schema knows, about a file; the rest is detected.
struct LayoutHints {
  std::optional<Format> format;
  std::optional<char> separator;
  std::optional<bool> header;
  std::vector<std::string> names;  ///< that a header would hold
  Index width = 0;                 ///< that rows are expected to have
  bool keeps_empty_rows = false;
  /// Whether a wrongly quoted row is an error as soon as the data is opened, and not only once it is parsed.
  bool refuses_misquotes = false;
};

/// How one file is written.
struct Layout {
  Format format = Format::csv;
  Dialect dialect;
  Index data_offset = 0;           ///< past a byte-order mark, titles and the header
  Index width = 0;                 ///< cells in a row; 0 for a sparse or an empty file
  std::vector<std::string> names;  ///< from the header, if there is one
};

/// Decides from the first records. Throws for a file that fits no format, and names one that is known but not
/// read.
Layout detect_layout(const File& file, const std::string& path, const LayoutHints& hints);

}  // namespace shardgrad::detail
