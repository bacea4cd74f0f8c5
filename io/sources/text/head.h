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
/// Whether more than half of the rows pass the test.
bool most(Lines rows, const std::function<bool(const Line&)>& test);

inline bool is_known(const std::string& cell, const std::vector<std::string>& names) {
  return !cell.empty() && has_name(names, cell);
}
/// Whether `rows[0]` names the columns of the rows after it.
bool looks_like_header(Lines rows, const Dialect& dialect, const ReadHints& hints);
bool looks_like_criteo(Lines rows, const Dialect& dialect);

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

/// These throw for a format that is recognised but not read, and name a way to convert it.
void refuse_foreign_bytes(const std::string& path, std::string_view head);
void refuse_foreign_lines(const std::string& path, Lines lines);

/// libsvm or libffm, if the lines are either.
std::optional<FileFormat> sparse_format(Lines lines);
/// Whether such lines start with label:weight. Throws if that could as well be their first entry.
bool has_label_weights(Lines lines, FileFormat format, const ReadHints& hints, const std::string& path);

}  // namespace shardgrad::detail
