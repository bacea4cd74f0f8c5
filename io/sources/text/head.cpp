#include "shardgrad/io/sources/text/head.h"

#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/text/splitter.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kHeadRecords = 200;
constexpr Index kHeadBytes = Index{2} << 20;

// The first words of some lines of libsvm or libffm. A pair, such as 1:2, is a word with one colon.
struct FirstWords {
  Index pairs = 0, bare_labels = 0;
  // Of the pairs.
  std::set<std::string> heads;  // what stands before the colon
  bool heads_are_booleans = true, heads_can_be_indices = true, tails_are_one = true;

  FirstWords(Lines lines, FileFormat format) {
    SparseRecord line;
    for (const Line& each : lines) {
      if (line.split(each.text, {.with_fields = format == FileFormat::libffm, .with_weights = true}))
        continue;
      if (line.weight.empty()) {
        bare_labels += line.label.empty() ? 0 : 1;
        continue;
      }
      ++pairs;
      heads.emplace(line.label);
      if (!parse_boolean(line.label, false)) heads_are_booleans = false;
      const bool comes_again = std::ranges::count(line.entries, line.label, &SparseEntry::index) > 0;
      if (comes_again || (!all_digits(line.label) && parse_number(line.label))) heads_can_be_indices = false;
      if (parse_number(line.weight) != 1) tails_are_one = false;
    }
  }
};

// Whether two or more of a line's cells, and most of them, are different ones of the names.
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

void take_commonest_width(Cut& cut) {
  std::map<Index, Index> counts;
  for (const Line& row : cut.rows) {
    if (row.width > 1) ++counts[row.width];
  }
  for (const auto& [width, count] : counts) {
    if (count < cut.fitting || 2 * count < std::ssize(cut.rows) - static_cast<Index>(kMostTitles)) continue;
    cut.width = width;
    cut.fitting = count;
  }
}

// A program that trims its lines drops the tabs of empty last cells: many rows are short, and none ends in a
// tab. A few short rows are more likely damaged, and a few long ones hold stray tabs.
bool has_stripped_tabs(Lines rows, Index widest) {
  constexpr Index kFewestShortRows = 5;
  Index full = 0, short_rows = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Line& row = rows[i];
    if (row.text.ends_with('\t') || row.text.ends_with("\t\r")) return false;
    full += row.width == widest ? 1 : 0;
    if (full == 0 || row.width == widest) continue;
    const bool is_broken_in_two = i + 1 < rows.size() && row.width + rows[i + 1].width == widest + 1;
    short_rows += is_broken_in_two ? 0 : 1;
    i += is_broken_in_two && rows[i + 1].width < widest ? 1 : 0;
  }
  const bool many_are_short = short_rows >= kFewestShortRows && 20 * short_rows >= std::ssize(rows);
  return full >= 2 && many_are_short && (rows[0].width == widest || 10 * full >= std::ssize(rows));
}

void measure(Cut& cut, const ReadHints& hints) {
  if (cut.rows.empty()) return;
  const Index widest = std::ranges::max(cut.rows, {}, &Line::width).width;
  if (hints.layout.pad_rows) {
    cut.dialect.pads_rows = hints.layout.pad_rows == YesNo::yes;
  } else if (hints.earlier.pad_rows && hints.earlier.separator &&
             hints.earlier.separator->text == cut.dialect.separator) {
    cut.dialect.pads_rows = hints.earlier.pad_rows == YesNo::yes;
  } else {
    cut.dialect.pads_rows = cut.dialect.separator == "\t" && has_stripped_tabs(cut.rows, widest);
  }
  if (!cut.dialect.pads_rows) return take_commonest_width(cut);
  cut.width = std::max<Index>(widest, 1);
  cut.fitting = std::ranges::count_if(cut.rows, [](const Line& row) { return row.width > 1; });
}

// Spaces and colons are common in text, so even rows alone do not show that they separate cells.
bool looks_like_table(const Cut& cut, const ReadHints& hints) {
  const auto holds_number = [](const Line& row) {
    return std::ranges::any_of(row.cells,
                               [](const std::string& cell) { return parse_number(cell).has_value(); });
  };
  const bool is_first_data = hints.width == 0;
  return cut.fitting > 0 &&
         (is_mostly_known(cut.rows[0], hints.names) || (is_first_data && most(cut.rows, holds_number)));
}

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

bool looks_like_header(Lines rows, const Dialect& dialect, const ReadHints& hints) {
  if (is_mostly_known(rows[0], hints.names)) return true;
  const std::vector<std::string>& first = rows[0].cells;
  Index for_header = 0, for_data = 0;
  for (std::size_t c = 0; c < first.size(); ++c) {
    if (is_missing(first[c])) continue;
    Index values = 0, others = 0, repeats = 0, same_length = 0;
    for (const Line& row : rows.subspan(1)) {
      if (row.cells.size() != first.size() || row.cells == first || is_missing(row.cells[c])) continue;
      ++(is_value(row.cells[c], dialect.decimal_comma()) ? values : others);
      repeats += row.cells[c] == first[c] ? 1 : 0;
      same_length += row.cells[c].size() == first[c].size() ? 1 : 0;
    }
    const bool known = is_known(first[c], hints.names);
    // A name such as y or c7 may as well be an id.
    const bool short_name = first[c].size() == 1 || all_digits(std::string_view(first[c]).substr(1));
    if (repeats > 0 || is_value(first[c], dialect.decimal_comma())) {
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
      return (record.label.empty() || is_value(record.label)) && parse_number(entry.value) &&
             entry.field.find_first_of(",;|\"") == std::string_view::npos &&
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
  const FirstWords words(lines, format);
  const bool had_weights = hints.earlier.label_weights == YesNo::yes;
  if (words.pairs == 0) return had_weights && words.bare_labels > 0;

  // A pair is label:weight, or else the first entry of a line without a label. Its form may rule one out.
  if (format == FileFormat::libffm) return true;
  if (hints.has_binary_label && !words.heads_are_booleans) return false;
  if (!words.heads_can_be_indices) return true;

  // Otherwise a reading needs evidence. Only one of the two can have it.
  const bool has_labels = hints.needs_labels || words.bare_labels > 0;
  const bool has_both_classes = hints.has_binary_label && words.heads.size() > 1;
  const bool expects_entries =
      !hints.earlier.label_weights || (is_known("f0", hints.names) && is_known("f1", hints.names));
  const bool suggests_weights =
      has_labels ? hints.has_binary_label || had_weights : had_weights && has_both_classes;
  const bool suggests_entries =
      !has_labels && !had_weights && (expects_entries || !has_both_classes || words.tails_are_one);
  if (suggests_weights || suggests_entries) return suggests_weights;
  refuse(
      "{}: lines such as {} may start with XGBoost's label:weight, or have no label; pass "
      "`label_weights yes` or `label_weights no`",
      path, quote(lines.front().text));
}

Cut find_separator(const File& file, const std::string& path, Index start, const ReadHints& hints) {
  const auto cut_with = [&](const Dialect& dialect) {
    Cut cut{dialect, read_head(file, path, start, dialect)};
    measure(cut, hints);
    return cut;
  };
  const auto cut_at = [&](const std::string& separator) {
    Dialect dialect{.separator = separator,
                    .quoting = hints.layout.quoting ? hints.layout.quoting : hints.earlier.quoting,
                    .keeps_empty_rows = hints.keeps_empty_rows};
    Cut cut = cut_with(dialect);
    if (separator != " ") return cut;
    // Two spaces may hold an empty cell, or only line up the columns.
    dialect.merges_spaces = true;
    Cut merged = cut_with(dialect);
    return merged.fitting >= cut.fitting ? merged : cut;
  };
  if (hints.layout.separator) return cut_at(hints.layout.separator->text);

  // Of separators that split as many rows evenly, the one wins that gives the expected width; then the
  // training data's; then one that hardly stands inside cells; then the one that gives more cells.
  const std::string earlier = hints.earlier.separator.value_or(Separator()).text;
  const auto merit = [&](const Cut& cut) {
    return std::tuple(cut.fitting, !cut.dialect.pads_rows, cut.width == hints.width,
                      cut.dialect.separator == earlier, cut.dialect.has_rare_separator(), cut.width);
  };
  Cut best = cut_at("\t");
  for (const std::string& separator : std::vector<std::string>{";", ",", "|", "\x01", earlier}) {
    if (separator.empty()) continue;
    if (Cut cut = cut_at(separator); merit(cut) > merit(best)) best = std::move(cut);
  }
  for (const char* separator : {"::", " "}) {
    if (2 * best.fitting >= std::ssize(best.rows)) break;
    if (Cut cut = cut_at(separator); cut.fitting > 2 * best.fitting && looks_like_table(cut, hints))
      best = std::move(cut);
  }
  return best;
}

}  // namespace shardgrad::detail
