#include "shardgrad/io/sources/text/layout.h"

#include <map>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/text/head.h"
#include "shardgrad/io/sources/text/splitter.h"

namespace shardgrad::detail {
namespace {

class DelimitedDetector {
 public:
  DelimitedDetector(const File& file, const std::string& path, const ReadHints& hints)
      : file_(&file), path_(&path), hints_(&hints) {
    if (hints.layout.header) header_ = *hints.layout.header == YesNo::yes;
  }

  Layout detect(Index start) {
    Cut cut = find_separator(*file_, *path_, start, *hints_);
    layout_ = {.dialect = cut.dialect, .data_offset = start, .width = cut.width};
    rows_ = std::move(cut.rows);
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
      if (rows_[first].cells.size() > 1 && !layout_.dialect.pads_rows) refuse_uneven_header(first);
      if (first > 0) layout_.data_offset = rows_[first].offset;
      if (hints_->layout.format ? hints_->layout.format == FileFormat::criteo
                                : looks_like_criteo(rows_, layout_.dialect))
        layout_.format = FileFormat::criteo;
    }
    // An empty line is the missing value of a lone column.
    layout_.dialect.keeps_blank_lines = hints_->keeps_empty_rows && layout_.width == 1;
    // Without a header, cells go by position, which suits only a model whose data had its folder cells last
    // too.
    if (has_header || hints_->earlier_had_header != true) take_folder_cells();
    if (!has_header && layout_.dialect.pads_rows) widen_to_expected(Lines(rows_).subspan(first));
    return layout_;
  }

 private:
  void take_folder_cells() {
    for (const FolderColumn& column : folder_columns(*path_)) {
      if (is_known(column.name, hints_->wanted) && !is_known(column.name, layout_.names))
        layout_.folder_cells.push_back(column);
    }
  }

  // Even the longest of some stripped rows may have lost cells, or else they lack the label.
  void widen_to_expected(Lines rows) {
    const Index expected = hints_->width - std::ssize(layout_.folder_cells), label = hints_->label_cell;
    if (layout_.width >= expected) return;
    const bool may_lack_label = label >= 0 && label < layout_.width;
    if (may_lack_label && !hints_->has_binary_label)
      fail<InputError>(
          "{} has short rows and no header, so it is not clear whether it has labels; add a header", *path_);
    const auto has_label = [&](const Line& row) {
      return label >= std::ssize(row.cells) || row.cells[label].empty() ||
             parse_boolean(row.cells[label], false);
    };
    layout_.width = !may_lack_label || std::ranges::all_of(rows, has_label) ? expected : expected - 1;
  }

  bool is_full(std::size_t row) const { return std::ssize(rows_[row].cells) == layout_.width; }
  bool holds_known_name(std::size_t row) const {
    return std::ranges::any_of(rows_[row].cells,
                               [&](const std::string& cell) { return is_known(cell, hints_->names); });
  }
  bool is_header(std::size_t row) const {
    // A lone column is a list of tokens, whose first is as likely a token as any other.
    if (layout_.width == 1) return is_full(row) && holds_known_name(row);
    return is_full(row) && looks_like_header(Lines(rows_).subspan(row), layout_.dialect, *hints_);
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
      return !each.cells.empty() && is_value(each.cells[0]);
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
    const auto is_name = [](const std::string& cell) { return !is_value(cell); };
    if (is_full(row) || line.cells.empty() || header_ == false || !std::ranges::all_of(line.cells, is_name))
      return;
    fail<InputError>(
        "{}, line {}: the header has {} names, but the rows have {} cells; give every column one name",
        *path_, line_of(*file_, line.offset), line.cells.size(), layout_.width);
  }

  void take_header(std::size_t row) {
    layout_.names = rows_[row].cells;
    // numpy.savetxt writes the header as a comment.
    if (!layout_.names.empty() && layout_.names[0].starts_with("# ")) layout_.names[0].erase(0, 2);
    RecordCursor cursor(*file_, rows_[row].offset, layout_.dialect);
    cursor.next();
    layout_.data_offset = cursor.offset();
    // A header of numbers, as pandas writes for unnamed columns, may equal a row.
    const auto is_name = [](const std::string& cell) { return !is_missing(cell) && !is_value(cell); };
    if (std::ranges::any_of(layout_.names, is_name))
      layout_.dialect.header = rows_[row].text.substr(0, rows_[row].text.find_last_not_of('\r') + 1);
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

// Tries the other ways of quoting on a record that gave no whole row. Returns what is wrong if none fits.
std::optional<Malformed> split_again(std::string_view record, const Layout& layout, CellSplitter& splitter,
                                     std::size_t& padded_from) {
  const Dialect& dialect = layout.dialect;
  const auto fits = [&](Quoting quoting) {
    return splitter.split(record, dialect, quoting) == nullptr &&
           std::ssize(splitter.cells()) == layout.width;
  };
  const bool is_one_line = record.find('\n') == std::string_view::npos;
  if (!dialect.quoting &&
      (fits(Quoting::backslash) || (is_one_line && dialect.allows_stray_quotes() && fits(Quoting::none))))
    return std::nullopt;
  if (const char* problem = splitter.split(record, dialect, dialect.quoting))
    return Malformed{fmt::format("{}, in {}", format_advice(problem, {}), quote(record))};

  padded_from = splitter.cells().size();
  while (dialect.pads_rows && std::ssize(splitter.cells()) < layout.width) splitter.append("");
  const Index count = std::ssize(splitter.cells());
  if (count == layout.width) return std::nullopt;
  const bool may_be_stripped = count < layout.width && is_space(dialect.separator[0]);
  return Malformed{fmt::format(
      "the row has {} cells, not {}, in {}{}", count, layout.width, quote(record),
      may_be_stripped ? advice(" (if trailing empty cells were stripped, pass `pad_rows yes`)") : "")};
}

}  // namespace

Layout detect_layout(const File& file, const std::string& path, ReadHints hints) {
  if (const std::optional<Separator>& given = hints.layout.separator;
      given && (given->text.empty() || given->text.find_first_of("\"\r\n") != std::string::npos))
    refuse("`separator` cannot be empty, a quote or a line break");
  const std::string head = file.read_text(0, 4096);
  refuse_foreign_bytes(path, head);
  Index start = head.starts_with("\xEF\xBB\xBF") ? 3 : 0;

  const std::vector<Line> lines = read_head(file, path, start, {});
  if (const std::optional<FileFormat> sparse =
          hints.layout.format || hints.layout.separator ? hints.layout.format : sparse_format(lines);
      sparse && is_sparse(*sparse)) {
    // Without a label, a row of zeros is an empty line.
    SparseRecord first;
    const bool lacks_labels = !lines.empty() &&
                              !first.split(lines[0].text, {.with_fields = sparse == FileFormat::libffm}) &&
                              first.label.empty() && hints.earlier.label_weights != YesNo::yes;
    return {.format = *sparse,
            .dialect = {.keeps_blank_lines = hints.keeps_empty_rows && lacks_labels},
            .data_offset = start,
            .has_label_weights = has_label_weights(lines, *sparse, hints, path)};
  }
  if (!hints.layout.format && !hints.layout.separator) refuse_foreign_lines(path, lines);

  // Excel names the separator in a first line such as sep=;
  if (const std::string_view line = std::string_view(head).substr(start);
      line.size() > 5 && same_name(line.substr(0, 4), "sep=") && (line[5] == '\n' || line[5] == '\r')) {
    if (!hints.layout.separator) hints.layout.separator = Separator{{line[4]}};
    start += 5;
  }
  return DelimitedDetector(file, path, hints).detect(start);
}

Cells cells_of(std::string_view record, const Layout& layout) {
  if (layout.dialect.sparse()) {
    thread_local SparseRecord line;
    const bool with_fields = layout.format == FileFormat::libffm;
    if (const std::optional<std::string_view> word =
            line.split(record, {with_fields, layout.has_label_weights}))
      return Malformed{fmt::format("{} is not {}index:value", quote(*word), with_fields ? "field:" : "")};
    return SparseCells{line.label, line.weight, line.entries, line.group};
  }
  thread_local CellSplitter splitter;
  std::size_t padded_from = SIZE_MAX;
  const char* problem = splitter.split(record, layout.dialect, layout.dialect.quoting);
  if (problem != nullptr || std::ssize(splitter.cells()) != layout.width) [[unlikely]] {
    if (std::optional<Malformed> malformed = split_again(record, layout, splitter, padded_from))
      return *malformed;
  }
  for (const FolderColumn& column : layout.folder_cells) splitter.append(column.value);
  return TextCells{splitter.cells(), splitter.written(), layout.dialect.decimal_comma(), padded_from};
}

}  // namespace shardgrad::detail
