#pragma once

#include <cstdint>
#include <string_view>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// How many bytes past the end of their text the scanning kernels may read.
constexpr Index kScanPadding = 64;

struct LineScan {
  Index separators;
  bool plain;  ///< no quote, and no space or control character other than the separator
};

/// Writes the offset of each `separator` in `line`. `offsets` has room for `line.size() + kScanPadding`.
LineScan find_separators(std::string_view line, char separator, std::uint32_t* offsets);

/// The first line feed or double quote in [begin, end), or `end`.
const char* find_newline_or_quote(const char* begin, const char* end);

}  // namespace shardgrad::detail
