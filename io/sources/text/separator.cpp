#include "shardgrad/io/sources/text/separator.h"

#include <map>
#include <tuple>

#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::detail {
namespace {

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
