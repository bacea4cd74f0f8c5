#pragma once

#include "shardgrad/io/sources/text/head.h"

namespace shardgrad::detail {

constexpr std::size_t kMostTitles = 30;

/// The first records of a file, as one dialect cuts them.
struct Cut {
  Dialect dialect;
  std::vector<Line> rows;
  Index width = 1;
  Index fitting = 0;  ///< rows that have that width
};

/// Tries the usual separators, or only the one in `hints`, and keeps what cuts the rows most evenly.
Cut find_separator(const File& file, const std::string& path, Index start, const ReadHints& hints);

}  // namespace shardgrad::detail
