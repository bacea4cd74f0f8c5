#include "shardgrad/io/text/layout.h"

#include <array>
#include <functional>
#include <map>
#include <span>
#include <tuple>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/data/cell_values.h"
#include "shardgrad/io/text/foreign_formats.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kHeadRecords = 200;
constexpr Index kHeadBytes = Index{2} << 20;
constexpr std::size_t kMostTitles = 30;

struct Line {
  Index offset;
  std::string text;
  Index width = 0;
  std::vector<std::string> cells;  // none if there are too many

  Index filled() const {
    return std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
  }
};
using Lines = std::span<const Line>;

std::vector<Line> read_head(const File& file, const std::string& path, Index start, const Dialect& dialect) {
  std::vector<Line> rows;
  RecordCursor cursor(file, start, dialect);
  CellSplitter splitter;
  try {
    while (rows.size() < kHeadRecords && (rows.size() < 3 || cursor.offset() < kHeadBytes)) {
      const Index offset = cursor.offset();
      const std::optional<std::string_view> record = cursor.next();
      if (!record) break;
      if (is_blank(*record, dialect)) continue;
      Line& row = rows.emplace_back(Line{offset, std::string(*record)});
      if (dialect.sparse() || splitter.split(*record, dialect.separator) != nullptr) continue;
      row.width = std::ssize(splitter.cells());
      if (row.width > kMostColumns) continue;
      for (std::size_t c = 0; c < splitter.cells().size(); ++c) row.cells.emplace_back(splitter.cells()[c]);
    }
  } catch (const RecordCursor::TooLong& line) {
    fail_too_long(file, path, line.offset);
  }
  return rows;
}

bool most(Lines rows, const std::function<bool(const Line&)>& test) {
  return 2 * std::ranges::count_if(rows, test) > std::ssize(rows);
}

std::optional<FileFormat> sparse_format(Lines lines) {
  const Index with_entries =
      std::ranges::count_if(lines, [](const Line& row) { return row.text.find(':') != std::string::npos; });
  for (const FileFormat format : {FileFormat::libsvm, FileFormat::libffm}) {
    SparseRecord record;
    const Index fitting = std::ranges::count_if(lines, [&](const Line& row) {
      if (record.split(row.text, format == FileFormat::libffm) || record.entries.empty()) return false;
      const SparseEntry& entry = record.entries.front();
      return (record.label.empty() || parse_number(record.label) || parse_boolean(record.label, false)) &&
             parse_number(entry.value) && entry.field.find_first_of(",;|\"") == std::string_view::npos &&
             entry.index.find_first_of(",;|\"") == std::string_view::npos;
    });
    if (2 * fitting > with_entries &&
        most(lines, [&](const Line& row) { return !record.split(row.text, format == FileFormat::libffm); }))
      return format;
  }
  return std::nullopt;
}

// The commonest number of cells, and how many rows have it.
std::pair<Index, Index> usual_width(Lines rows) {
  std::map<Index, Index> counts;
  for (const Line& row : rows) {
    if (row.width > 1) ++counts[row.width];
  }
  std::pair<Index, Index> best{1, 0};
  for (const auto& [width, count] : counts) {
    if (count >= best.second) best = {width, count};
  }
  return best;
}

bool is_known(const std::string& cell, const std::vector<std::string>& names) {
  return !cell.empty() &&
         std::ranges::any_of(names, [&](const std::string& name) { return same_name(name, cell); });
}

// Whether `rows[0]` names the columns of the rows after it.
bool looks_like_header(Lines rows, const Dialect& dialect, const std::vector<std::string>& known_names) {
  const std::vector<std::string>& first = rows[0].cells;
  const auto is_value = [&](const std::string& cell) {
    return parse_number(cell, dialect.decimal_comma()) || parse_boolean(cell, false);
  };
  Index for_header = 0, for_data = 0;
  for (std::size_t c = 0; c < first.size(); ++c) {
    if (is_missing(first[c])) continue;
    Index values = 0, others = 0, repeats = 0;
    for (const Line& row : rows.subspan(1)) {
      if (row.cells.size() != first.size() || row.cells == first || is_missing(row.cells[c])) continue;
      ++(is_value(row.cells[c]) ? values : others);
      repeats += row.cells[c] == first[c] ? 1 : 0;
    }
    const bool known = is_known(first[c], known_names);
    // Such as y or c7, which ids are called too.
    const bool short_name = first[c].size() == 1 || all_digits(std::string_view(first[c]).substr(1));
    if (repeats > 0 || is_value(first[c])) {
      ++for_data;
    } else if (known && (!short_name || values >= others)) {
      return true;
    } else if (values > others || known) {
      ++for_header;
    }
  }
  return for_header >= for_data;
}

bool looks_like_criteo(Lines rows, char separator) {
  return most(rows, [&](const Line& row) {
    // A separator may end the row.
    const Index width = std::ssize(row.cells);
    if (width != kCriteoColumns && (width != kCriteoColumns + 1 || !row.cells.back().empty())) return false;
    const auto ids = row.cells.begin() + 1 + kCriteoNumeric;
    const auto is_numeric = [](const std::string& cell) { return is_missing(cell) || parse_number(cell); };
    const auto is_fraction = [](const std::string& cell) {
      return id_token(cell, false).find('.') != std::string_view::npos;
    };
    const auto is_hash = [](const std::string& cell) {
      return cell.empty() ||
             (cell.size() == 8 && cell.find_first_not_of("0123456789abcdef") == std::string::npos);
    };
    // With another separator, only Criteo's own ids tell it from any table of that width.
    return parse_boolean(row.cells[0], false) && std::all_of(row.cells.begin() + 1, ids, is_numeric) &&
           (separator == '\t' ? std::none_of(ids, row.cells.end(), is_fraction)
                              : std::all_of(ids, row.cells.end(), is_hash));
  });
}

class DelimitedDetector {
 public:
  DelimitedDetector(const File& file, const std::string& path, const ReadHints& hints)
      : file_(&file), path_(&path), hints_(&hints) {
    if (hints.layout.header) header_ = *hints.layout.header == Header::yes;
  }

  Layout detect(Index start, std::optional<char> separator) {
    // Of separators that split as many rows evenly, the one wins that gives the expected width; then a tab,
    // which hardly stands inside cells; then the one that gives more cells.
    std::tuple<Index, bool, bool, Index> best{-1, false, false, 0};
    for (const char candidate : separator ? std::string(1, *separator) : std::string("\t;,|")) {
      std::vector<Line> rows = read_head(*file_, *path_, start, {candidate});
      auto [width, count] = usual_width(rows);
      if (2 * count < std::ssize(rows) - static_cast<Index>(kMostTitles)) {
        width = 1;
        count = 0;
      }
      const std::tuple merit(count, width == hints_->width, candidate == '\t', width);
      if (merit <= best) continue;
      best = merit;
      layout_ = {.dialect = {candidate, hints_->keeps_empty_rows}, .data_offset = start, .width = width};
      rows_ = std::move(rows);
    }
    if (rows_.empty()) return {.data_offset = file_->size()};
    if (layout_.width > kMostColumns)
      fail<InputError>("{}: {} columns are more than the limit of {}", *path_, layout_.width, kMostColumns);
    const std::size_t first = skip_titles();
    const bool has_header = header_.value_or(hints_->layout.format != FileFormat::criteo && is_header(first));
    // A row of ids passes for a header, so the names that the user expects decide between it and the line
    // above.
    if (first > 0 && holds_known_name(first - 1) && !holds_known_name(first)) refuse_uneven_header(first - 1);
    if (has_header) {
      take_header(first);
    } else {
      if (rows_[first].cells.size() > 1) refuse_uneven_header(first);
      if (first > 0) layout_.data_offset = rows_[first].offset;
      if (hints_->layout.format ? hints_->layout.format == FileFormat::criteo
                                : looks_like_criteo(rows_, layout_.dialect.separator))
        layout_.format = FileFormat::criteo;
    }
    return layout_;
  }

 private:
  bool is_full(std::size_t row) const { return std::ssize(rows_[row].cells) == layout_.width; }
  bool holds_known_name(std::size_t row) const {
    return std::ranges::any_of(rows_[row].cells,
                               [&](const std::string& cell) { return is_known(cell, hints_->names); });
  }
  bool is_header(std::size_t row) const {
    // A lone column is a list of tokens, whose first is as likely a token as any other.
    if (layout_.width == 1) return is_full(row) && holds_known_name(row);
    return is_full(row) && looks_like_header(Lines(rows_).subspan(row), layout_.dialect, hints_->names);
  }

  // Any lines may stand above a header. Above bare data, only a lone text or a comment is taken for a title.
  std::size_t skip_titles() const {
    Index most_filled = 0;
    for (const Line& each : rows_) most_filled = std::max(most_filled, each.filled());
    const auto could_be_title = [&](std::size_t at) {
      return !is_full(at) || 2 * rows_[at].filled() <= most_filled;
    };
    std::size_t row = 0;
    while (row + 1 < rows_.size() && row < kMostTitles && could_be_title(row)) ++row;
    if (header_.value_or(is_header(row))) return row;

    const auto starts_with_value = [](const Line& each) {
      return !each.cells.empty() && (parse_number(each.cells[0]) || parse_boolean(each.cells[0], false));
    };
    // Where the first column holds text, a text with empty cells after it is a row like any other.
    const bool may_be_padded = most(Lines(rows_).subspan(row), starts_with_value);
    const auto is_title = [&](std::size_t at) {
      const Line& each = rows_[at];
      return (!is_full(at) || may_be_padded) &&
             (each.text.starts_with('#') ||
              (each.filled() == 1 && !each.cells[0].empty() && !starts_with_value(each)));
    };
    std::size_t first = 0;
    while (first < row && is_title(first)) ++first;
    return first;
  }

  void refuse_uneven_header(std::size_t row) const {
    const Line& line = rows_[row];
    const auto is_name = [](const std::string& cell) {
      return !parse_number(cell) && !parse_boolean(cell, false);
    };
    if (is_full(row) || line.cells.empty() || header_ == false || !std::ranges::all_of(line.cells, is_name))
      return;
    fail<InputError>(
        "{}, line {}: the header has {} names, but the rows have {} cells; give every column one name",
        *path_, line_of(*file_, line.offset), line.cells.size(), layout_.width);
  }

  void take_header(std::size_t row) {
    layout_.names = rows_[row].cells;
    // As numpy.savetxt writes it.
    if (!layout_.names.empty() && layout_.names[0].starts_with("# ")) layout_.names[0].erase(0, 2);
    RecordCursor cursor(*file_, rows_[row].offset, layout_.dialect);
    cursor.next();
    layout_.data_offset = cursor.offset();
    layout_.width = std::ssize(layout_.names);
    std::map<std::string, std::size_t> seen;
    for (std::size_t c = 0; c < layout_.names.size(); ++c) {
      const auto [earlier, is_new] = seen.emplace(lower(layout_.names[c]), c);
      if (is_new || earlier->first.empty()) continue;
      refuse("{}: columns {} and {} are both called {}; rename one, or pass `header no` if that line is data",
             *path_, earlier->second + 1, c + 1, quote(layout_.names[c]));
    }
  }

  const File* file_;
  const std::string* path_;
  const ReadHints* hints_;
  std::optional<bool> header_;  // as the user has said
  std::vector<Line> rows_;
  Layout layout_;
};

}  // namespace

Layout detect_layout(const File& file, const std::string& path, const ReadHints& hints) {
  if (const std::optional<char> given = hints.layout.separator; given == ' ' || given == '"' || given == '\n')
    refuse("`separator` cannot be a space, a quote or a line break");
  const std::string head = file.read_text(0, 4096);
  refuse_foreign_bytes(path, head);
  Index start = head.starts_with("\xEF\xBB\xBF") ? 3 : 0;

  const Dialect words{' '};
  const std::vector<Line> lines = read_head(file, path, start, words);
  if (const std::optional<FileFormat> sparse =
          hints.layout.format || hints.layout.separator ? hints.layout.format : sparse_format(lines);
      sparse && is_sparse(*sparse)) {
    return {.format = *sparse, .dialect = words, .data_offset = start};
  }
  if (!hints.layout.format && !hints.layout.separator) {
    std::vector<std::string_view> texts;
    texts.reserve(lines.size());
    for (const Line& line : lines) texts.emplace_back(line.text);
    refuse_foreign_lines(path, texts);
  }

  std::optional<char> separator = hints.layout.separator;
  // Excel's way to name the separator.
  if (const std::string_view line = std::string_view(head).substr(start);
      line.size() > 5 && same_name(line.substr(0, 4), "sep=") && (line[5] == '\n' || line[5] == '\r')) {
    separator = separator.value_or(line[4]);
    start += 5;
  }
  return DelimitedDetector(file, path, hints).detect(start, separator);
}

Cells cells_of(std::string_view record, const Layout& layout) {
  if (layout.dialect.sparse()) {
    thread_local SparseRecord line;
    const bool with_fields = layout.format == FileFormat::libffm;
    if (const std::optional<std::string_view> word = line.split(record, with_fields))
      return Malformed{fmt::format("{} is not {}index:value", quote(*word), with_fields ? "field:" : "")};
    return SparseCells{line.label, line.entries};
  }
  thread_local CellSplitter splitter;
  if (const char* problem = splitter.split(record, layout.dialect.separator))
    return Malformed{fmt::format("{}, in {}", problem, quote(record))};
  if (const std::size_t count = splitter.cells().size(); static_cast<Index>(count) != layout.width)
    return Malformed{fmt::format("the row has {} cells, not {}, in {}", count, layout.width, quote(record))};
  return TextCells{splitter.cells(), splitter.written(), layout.dialect.decimal_comma()};
}

}  // namespace shardgrad::detail
