#pragma once

// The first records of a file, and what can be told from them.

#include <functional>
#include <span>

#include "shardgrad/io/sources/text/layout.h"

namespace shardgrad::detail {

struct Line {
  Index offset;
  std::string text;
  Index width = 0;
  std::vector<std::string> cells;  ///< none if there are too many

  Index filled() const {
    return std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
  }
};
using Lines = std::span<const Line>;

std::vector<Line> read_head(const File& file, const std::string& path, Index start, const Dialect& dialect);
bool most(Lines rows, const std::function<bool(const Line&)>& test);

/// Whether a cell is one of the names, in any case.
bool is_known(const std::string& cell, const std::vector<std::string>& names);
/// Whether two or more of a line's cells, and most of them, are different ones of the names.
bool is_mostly_known(const Line& line, const std::vector<std::string>& names);
/// Whether `rows[0]` names the columns of the rows after it.
bool looks_like_header(Lines rows, const Dialect& dialect, const ReadHints& hints);
bool looks_like_criteo(Lines rows, const Dialect& dialect);

/// libsvm or libffm, if the lines are either.
std::optional<FileFormat> sparse_format(Lines lines);
/// Whether such lines start with label:weight. Throws if that could as well be their first entry.
bool has_label_weights(Lines lines, FileFormat format, const ReadHints& hints, const std::string& path);

}  // namespace shardgrad::detail
