#include "shardgrad/io/sources/text/head.h"

#include <cmath>
#include <set>
#include <utility>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/text/splitter.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kHeadRecords = 200;
constexpr Index kHeadBytes = Index{2} << 20;

// What the first words of some sparse lines look like, where they have one colon.
struct FirstWords {
  Index pairs = 0, bare_labels = 0;
  Index booleans = 0;  // before the colon
  bool cannot_be_indices = false;
  bool all_values_are_one = true;
  std::set<std::string> heads;

  void add(const SparseRecord& line) {
    if (line.weight.empty()) {
      bare_labels += line.label.empty() ? 0 : 1;
      return;
    }
    ++pairs;
    const bool is_boolean = parse_boolean(line.label, false).has_value();
    booleans += is_boolean ? 1 : 0;
    const bool comes_again = std::ranges::count(line.entries, line.label, &SparseEntry::index) > 0;
    if (comes_again || (!all_digits(line.label) && parse_number(line.label))) cannot_be_indices = true;
    if (parse_number(line.weight) != 1) all_values_are_one = false;
    heads.emplace(line.label);
  }
};

}  // namespace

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
      if (dialect.sparse() || splitter.split(*record, dialect, dialect.quoting) != nullptr) continue;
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

bool is_known(const std::string& cell, const std::vector<std::string>& names) {
  return !cell.empty() &&
         std::ranges::any_of(names, [&](const std::string& name) { return same_name(name, cell); });
}

bool is_mostly_known(const Line& line, const std::vector<std::string>& names) {
  std::set<std::string> unseen;
  for (const std::string& name : names) unseen.insert(lower(name));
  Index known = 0;
  double last_number = -HUGE_VAL;
  for (const std::string& cell : line.cells) {
    known += !cell.empty() && unseen.erase(lower(cell)) > 0 ? 1 : 0;
    // Columns that are named by numbers are named in order.
    const std::optional<double> number = parse_number(cell);
    if (number && *number <= std::exchange(last_number, *number)) return false;
  }
  return known >= 2 && 2 * known > line.filled();
}

bool looks_like_header(Lines rows, const Dialect& dialect, const ReadHints& hints) {
  if (is_mostly_known(rows[0], hints.names)) return true;
  const std::vector<std::string>& first = rows[0].cells;
  const auto is_value = [&](const std::string& cell) {
    return parse_number(cell, dialect.decimal_comma()) || parse_boolean(cell, false);
  };
  Index for_header = 0, for_data = 0;
  for (std::size_t c = 0; c < first.size(); ++c) {
    if (is_missing(first[c])) continue;
    Index values = 0, others = 0, repeats = 0, same_length = 0;
    for (const Line& row : rows.subspan(1)) {
      if (row.cells.size() != first.size() || row.cells == first || is_missing(row.cells[c])) continue;
      ++(is_value(row.cells[c]) ? values : others);
      repeats += row.cells[c] == first[c] ? 1 : 0;
      same_length += row.cells[c].size() == first[c].size() ? 1 : 0;
    }
    const bool known = is_known(first[c], hints.names);
    // Such as y or c7, which ids are called too.
    const bool short_name = first[c].size() == 1 || all_digits(std::string_view(first[c]).substr(1));
    if (repeats > 0 || is_value(first[c])) {
      ++for_data;
    } else if (known && (!short_name || values >= others)) {
      return true;
    } else if (values > others || known) {
      ++for_header;
    } else if (hints.earlier_had_header == false && 2 * same_length > others &&
               std::ranges::any_of(first[c], is_digit)) {
      ++for_data;  // it looks like the ids below it
    }
  }
  return hints.earlier.header == YesNo::no ? for_header > for_data : for_header >= for_data;
}

bool looks_like_criteo(Lines rows, const Dialect& dialect) {
  return most(rows, [&](const Line& row) {
    // A separator may end the row.
    const Index width = std::ssize(row.cells);
    const bool was_stripped = dialect.pads_rows && width > kCriteoNumeric && width < kCriteoColumns;
    if (width != kCriteoColumns && !was_stripped &&
        (width != kCriteoColumns + 1 || !row.cells.back().empty()))
      return false;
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
           (dialect.separator == "\t" ? std::none_of(ids, row.cells.end(), is_fraction)
                                      : std::all_of(ids, row.cells.end(), is_hash));
  });
}

std::optional<FileFormat> sparse_format(Lines lines) {
  const Index with_entries =
      std::ranges::count_if(lines, [](const Line& row) { return row.text.find(':') != std::string::npos; });
  for (const FileFormat format : {FileFormat::libsvm, FileFormat::libffm}) {
    SparseRecord record;
    const SparseRecord::Form form{.with_fields = format == FileFormat::libffm,
                                  .with_weights = format == FileFormat::libffm};
    const Index fitting = std::ranges::count_if(lines, [&](const Line& row) {
      if (record.split(row.text, form) || record.entries.empty()) return false;
      const SparseEntry& entry = record.entries.front();
      return (record.label.empty() || parse_number(record.label) || parse_boolean(record.label, false)) &&
             parse_number(entry.value) && entry.field.find_first_of(",;|\"") == std::string_view::npos &&
             entry.index.find_first_of(",;|\"") == std::string_view::npos;
    });
    if (2 * fitting > with_entries &&
        most(lines, [&](const Line& row) { return !record.split(row.text, form); }))
      return format;
  }
  return std::nullopt;
}

bool has_label_weights(Lines lines, FileFormat format, const ReadHints& hints, const std::string& path) {
  if (hints.layout.label_weights) return hints.layout.label_weights == YesNo::yes;
  FirstWords words;
  SparseRecord record;
  for (const Line& line : lines) {
    if (!record.split(line.text, {format == FileFormat::libffm, true})) words.add(record);
  }
  const bool had_weights = hints.earlier.label_weights == YesNo::yes;
  if (words.pairs == 0) return had_weights && words.bare_labels > 0;
  if (format == FileFormat::libffm) return true;

  // In libsvm, 1:2 may also be the first entry of a line without a label.
  const bool could_be_labels = words.booleans == words.pairs || !hints.has_binary_label;
  if (!could_be_labels) return false;
  if (words.cannot_be_indices) return true;
  const bool has_both_classes = hints.has_binary_label && words.heads.size() > 1;
  // Release 1 knew no weights, and a model with columns f0 and f1 expects lines to start so.
  const bool expects_entries =
      !hints.earlier.label_weights || (is_known("f0", hints.names) && is_known("f1", hints.names));
  if (hints.needs_labels || words.bare_labels > 0) {
    if (hints.has_binary_label || had_weights) return true;
  } else if (had_weights) {
    if (has_both_classes) return true;
  } else if (expects_entries || !has_both_classes || words.all_values_are_one) {
    return false;
  }
  refuse(
      "{}: lines such as {} may start with XGBoost's label:weight, or have no label; pass `label_weights "
      "yes` or "
      "`label_weights no`",
      path, quote(lines.front().text));
}

}  // namespace shardgrad::detail
