#include "shardgrad/io/sources/text/quotes.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::detail {
namespace {

bool is_escape(const char* at, const char* end, Quoting style) {
  if (end - at < 2) return false;
  if (style == Quoting::rfc) return at[0] == '"' && at[1] == '"';
  return at[0] == '\\' && (at[1] == '"' || at[1] == '\\');
}

QuotedCell find_in_style(const char* quote, const char* end, const Dialect& dialect, Quoting style) {
  const char* closing = quote + 1;
  for (;;) {
    closing = std::find_if(closing, end, [](char c) { return c == '"' || c == '\\'; });
    if (closing == end) return {.is_unclosed = true, .met_end = true};
    if (is_escape(closing, end, style)) {
      closing += 2;
    } else if (*closing == '"') {
      break;
    } else {
      ++closing;
    }
  }
  const char* after = std::find_if_not(closing + 1, end, [&](char c) { return dialect.is_padding(c); });
  const std::string_view rest(after, end);
  const bool is_well_formed = rest.empty() || rest[0] == '\n' || rest.starts_with(dialect.separator);
  return {.closing = is_well_formed ? closing : nullptr,
          .after = after,
          .style = style,
          .met_end = rest.size() < dialect.separator.size()};
}

std::vector<std::string_view> cut_at(std::string_view line, const std::string& separator) {
  std::vector<std::string_view> cells;
  for (std::size_t end = line.find(separator); end != std::string_view::npos; end = line.find(separator)) {
    cells.push_back(line.substr(0, end));
    line.remove_prefix(end + separator.size());
  }
  cells.push_back(line);
  return cells;
}

// Rows have their numbers in the same columns, and put a space after the same separators.
bool look_alike(const std::vector<std::string_view>& first, const std::vector<std::string_view>& second) {
  bool number_faces_text = false;
  for (std::size_t c = 0; c < first.size(); ++c) {
    const std::string_view a = trim(first[c]), b = trim(second[c]);
    if (parse_number(a) && parse_number(b)) return true;
    if (is_missing(a) || is_missing(b)) continue;
    number_faces_text = number_faces_text || parse_number(a) || parse_number(b);
    if (first[c].starts_with(' ') != second[c].starts_with(' ')) return false;
  }
  return !number_faces_text;
}

}  // namespace

QuotedCell find_quoted(const char* quote, const char* end, const Dialect& dialect,
                       std::optional<Quoting> style) {
  QuotedCell first = find_in_style(quote, end, dialect, style.value_or(Quoting::rfc));
  if (style || first.closing != nullptr) return first;
  QuotedCell second = find_in_style(quote, end, dialect, Quoting::backslash);
  first.met_end = first.met_end || second.met_end;
  second.met_end = first.met_end;
  return second.closing != nullptr ? second : first;
}

char* unescape(const char* quote, const QuotedCell& cell, char* out) {
  for (const char* at = quote + 1; at < cell.closing; ++at) {
    // A line break in a cell reads the same whatever the file's line ends.
    if (is_escape(at, cell.closing, cell.style) || (at[0] == '\r' && at[1] == '\n')) ++at;
    *out++ = *at;
  }
  return out;
}

Index width_as_rows(std::string_view lines, const Dialect& dialect) {
  // Fewer separators could be a text's own.
  constexpr Index kSurelySwallowed = 6;
  std::vector<std::string_view> first, last;
  Index swallowed = 0;
  for (std::size_t start = 0; start < lines.size() && lines.find('\n') != std::string_view::npos;) {
    const std::string_view line = lines.substr(start, lines.find('\n', start) - start);
    start += line.size() + 1;
    if (trim(line).empty()) continue;
    last = cut_at(line, dialect.separator);
    swallowed += first.empty() ? 0 : std::ssize(last) - 1;
    if (first.empty()) first = last;
    if (last.size() != first.size()) return 0;
  }
  return swallowed >= kSurelySwallowed || (swallowed > 0 && look_alike(first, last)) ? std::ssize(first) : 0;
}

}  // namespace shardgrad::detail
