#include "shardgrad/io/schema/written_lists.h"

#include <set>
#include <unordered_set>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/column_survey.h"

namespace shardgrad::detail {
namespace {

// The sampled cells of one column that may hold several values.
struct CompoundCells {
  Index filled = 0, found = 0;
  std::vector<std::string> kept;
  std::size_t kept_bytes = 0;

  bool is_full() const {
    constexpr std::size_t kMostKeptBytes = 1 << 16;
    return kept_bytes > kMostKeptBytes && kept.size() >= kCellsPerSlip;
  }

  void add(std::string_view cell) {
    ++filled;
    if (cell.find_first_of("|;^, [") == std::string_view::npos && !cell.starts_with('(') &&
        !cell.starts_with('{'))
      return;
    ++found;
    if (!is_full()) kept_bytes += kept.emplace_back(cell).size();
  }

  bool nearly_all(Index count) const {
    return (std::ssize(kept) - count) * kCellsPerSlip <= std::ssize(kept);
  }
};

// As Python and NumPy print lists. Those of fractions, or of 0 and 1, are vectors if they have one length.
std::optional<WrittenList> in_brackets(const CompoundCells& cells) {
  Index lists = 0, with_fractions = 0;
  bool holds_flags = true;
  std::set<std::size_t> lengths;
  for (ListLiteral literal; const std::string& cell : cells.kept) {
    if (!literal.parse(cell)) continue;
    ++lists;
    if (!literal.items.empty()) lengths.insert(literal.items.size());
    const auto is_fraction = [](std::string_view item) {
      return parse_number(item) && !whole_number(item, false) && !is_rounded(Cell::of(item));
    };
    if (cell.find_first_of("'\"") == std::string::npos && std::ranges::any_of(literal.items, is_fraction))
      ++with_fractions;
    holds_flags = holds_flags && std::ranges::all_of(literal.items, [](std::string_view item) {
                    return item == "0" || item == "1";
                  });
  }
  if (lengths.empty() || *lengths.rbegin() < 2 || !cells.nearly_all(lists) ||
      (cells.filled - cells.found) * kCellsPerSlip > cells.filled)
    return std::nullopt;
  if (lengths.size() > 1) return WrittenList();
  if (holds_flags || 2 * with_fractions > lists)
    return WrittenList{.role = Role::vector, .holds_flags = holds_flags};
  // A few pairs that keep coming, such as an advert's (300, 250), mean something in their order.
  const bool are_pairs = *lengths.begin() == 2 && cells.kept.front().starts_with('(');
  if (are_pairs && std::ssize(std::set(cells.kept.begin(), cells.kept.end())) * kCellsPerSlip < lists)
    return WrittenList{.role = Role::categorical};
  return WrittenList();
}

// Text is full of commas and spaces, so only a bar may stand between any words. The others need plain tokens,
// and a space needs tokens with digits.
bool is_list_token(std::string_view token, char separator) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c >= 0x80;
  };
  return separator == '|' ||
         (std::ranges::all_of(token, is_plain) && (separator != ' ' || std::ranges::any_of(token, is_digit)));
}

bool are_separated_by(char separator, const CompoundCells& cells) {
  Index fitting = 0, cut = 0, numbers = 0;
  std::set<Index> lengths;
  std::unordered_set<std::string_view> wholes(cells.kept.begin(), cells.kept.end()), tokens;
  for (const std::string& cell : cells.kept) {
    Index length = 0;
    bool fits = true;
    for_each_separated_id(cell, separator, [&](std::string_view token) {
      ++length;
      fits = fits && is_list_token(token, separator);
      tokens.insert(token);
    });
    fitting += fits ? 1 : 0;
    cut += length > 1 ? 1 : 0;
    numbers += is_decorated_number(cell) ? 1 : 0;
    lengths.insert(length);
  }
  // Any text may be an item, as in "Drama, Film Noir", if a few of them make up far more cells.
  const bool recombines = separator != ' ' && lengths.size() > 2 && 4 * tokens.size() < wholes.size();
  if (!(recombines || cells.nearly_all(fitting)) || cut < 2 || cells.nearly_all(numbers) ||
      cut * cells.found * kCellsPerSlip < cells.filled * std::ssize(cells.kept))
    return false;
  // Pairs such as en|US are one id, unless they hardly repeat. Those such as "Smith, J" always are.
  if (lengths.size() == 1 && (separator == ',' || separator == ' ') && *lengths.begin() < 4) return false;
  return lengths.size() > 1 || cells.found < cells.filled
             ? tokens.size() < wholes.size() || 2 * wholes.size() > cells.kept.size() || *lengths.rbegin() > 2
             : 2 * wholes.size() > cells.kept.size();
}

std::optional<WrittenList> between_separators(const CompoundCells& cells) {
  for (const char separator : std::string_view("|;^, ")) {
    if (!are_separated_by(separator, cells)) continue;
    std::set<char> marks;
    for (const std::string& cell : cells.kept) marks.insert(cell.begin(), cell.end());
    return WrittenList{
        .separator = separator, .example = cells.kept.front(), .marks = {marks.begin(), marks.end()}};
  }
  return std::nullopt;
}

// Not "user 17" or a-b-c, which are ids. Only a script without spaces makes many words without one.
bool is_phrase(std::string_view cell) {
  Index words = 0, foreign = 0;
  for_each_word(cell, [&](std::string_view word) {
    words += is_digit(word[0]) ? 0 : 1;
    foreign += (word[0] & 0xE0) == 0xE0 ? 1 : 0;
  });
  return cell.find(' ') != std::string_view::npos ? words >= 2 : foreign >= 6;
}

}  // namespace

std::vector<int> find_texts(const RowSample& sample, const DataSchema& schema) {
  // Fewer are categories, such as "Never married", each of which a model can learn as it is.
  constexpr Index kFewestTexts = 64, kMostLookedAt = 1024;
  struct Texts {
    std::unordered_set<std::uint64_t> distinct;
    Index cells = 0, phrases = 0;
  };
  std::vector<Texts> columns(schema.columns.size());
  for_each_sampled(sample, schema, Labels::optional, [&](int c, const Cell& cell) {
    auto& [distinct, cells, phrases] = columns[c];
    if (cell.kind != Cell::Kind::text || std::ssize(distinct) == kMostLookedAt || is_missing(cell.text))
      return;
    ++cells;
    if (distinct.insert(hash_text(cell.text)).second && is_phrase(cell.text)) ++phrases;
  });
  std::vector<int> found;
  for (int c = 0; c < std::ssize(columns); ++c) {
    const auto& [distinct, cells, phrases] = columns[c];
    const Index enough = std::clamp(cells / 2, kCellsPerSlip, kFewestTexts);
    if (std::ssize(distinct) >= enough && 2 * phrases > std::ssize(distinct)) found.push_back(c);
  }
  return found;
}

std::map<int, WrittenList> find_written_lists(const RowSample& sample, const DataSchema& schema) {
  constexpr Index kRowsSeen = 2048;
  std::vector<CompoundCells> columns(schema.columns.size());
  std::vector<bool> is_typed(columns.size());
  for_each_sampled(
      sample, schema, Labels::optional,
      [&](int c, const Cell& cell) {
        if (cell.kind == Cell::Kind::text && !is_missing(cell.text)) columns[c].add(cell.text);
        if (cell.kind != Cell::Kind::list || schema.columns[c].role != Role::list) return;
        // A typed list needs no recognising, but may be a vector of 0 and 1.
        is_typed[c] = true;
        if (columns[c].is_full()) return columns[c].add("[]");  // only counted
        std::string written = "[";
        for (NumberText buffer; const Cell& item : cell.items())
          written.append(spelled(item, buffer)).append(",");
        columns[c].add(written + "]");
      },
      kRowsSeen);
  std::map<int, WrittenList> lists;
  for (int c = 0; c < std::ssize(columns); ++c) {
    if (columns[c].found == 0) continue;
    std::optional<WrittenList> list = in_brackets(columns[c]);
    if (!list && !is_typed[c]) list = between_separators(columns[c]);
    if (list && (is_typed[c] ? list->holds_flags : list->role != Role::categorical)) lists[c] = *list;
  }
  return lists;
}

}  // namespace shardgrad::detail
