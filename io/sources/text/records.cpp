#include "shardgrad/io/sources/text/records.h"

#include <utility>

#include "shardgrad/core/error.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::detail {
namespace {

constexpr Index kReadBytes = Index{256} << 10;

// Only a quote at the start of a cell opens it. Elsewhere, as in 5" nail, it is an ordinary character.
bool opens_cell(const char* begin, const char* quote, const Dialect& dialect) {
  if (dialect.sparse() || dialect.quoting == Quoting::none) return false;
  while (quote > begin && dialect.is_padding(quote[-1])) --quote;
  return quote == begin || std::string_view(begin, quote).ends_with(dialect.separator);
}

bool repeats_header(std::string_view record, const std::string& header) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (header.empty() || record.size() > kByteOrderMark.size() + header.size() + 1) return false;
  if (record.starts_with(kByteOrderMark)) record.remove_prefix(kByteOrderMark.size());
  if (record.ends_with('\r')) record.remove_suffix(1);
  return record == header;
}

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

RecordEnd record_end(const char* begin, const char* end, bool complete, const Dialect& dialect) {
  const bool can_read_on = !complete && end - begin <= kMostRecordBytes;
  for (const char* at = begin;;) {
    at = find_newline_or_quote(at, end);
    if (at == end) return {complete ? end : nullptr};
    if (*at == '\n') return {at};
    if (!opens_cell(begin, at, dialect)) {
      ++at;
      continue;
    }
    const QuotedCell cell = find_quoted(at, end, dialect, dialect.quoting);
    if (cell.met_end && can_read_on) return {};
    bool is_quoted = cell.closing != nullptr && cell.after - begin <= kMostRecordBytes;
    if (is_quoted && dialect.allows_stray_quotes()) {
      const std::string_view text(at, cell.closing);
      if (text.find('\n') != std::string_view::npos &&
          text.find(dialect.separator) != std::string_view::npos) {
        const char* line_end = std::find(cell.after, end, '\n');
        if (line_end == end && can_read_on) return {};
        is_quoted = !dialect.pads_rows && width_as_rows({begin, line_end}, dialect) == 0;
      }
    }
    if (!is_quoted && !dialect.allows_stray_quotes()) {
      const char* newline = std::find(at, end, '\n');
      return {newline != end || complete ? newline : nullptr, true};
    }
    at = is_quoted ? cell.after : at + 1;
  }
}

bool is_blank(std::string_view record, const Dialect& dialect) {
  constexpr char kDosEndOfFile = '\x1A';
  if (repeats_header(record, dialect.header)) return true;
  if (!record.empty() && is_digit(record[0])) return false;
  const char* first = std::find_if_not(record.begin(), record.end(), [&](char c) {
    const bool separates = !dialect.merges_spaces && dialect.separator.find(c) != std::string::npos;
    return separates ? !dialect.keeps_empty_rows : is_space(c) || c == kDosEndOfFile;
  });
  return first == record.end() ? !dialect.keeps_blank_lines : dialect.sparse() && *first == '#';
}

std::optional<std::string_view> RecordCursor::next() {
  for (;;) {
    const char* begin = buffer_.data() + at_;
    if (at_ >= filled_ && at_end_) return std::nullopt;
    const auto [end, misquoted] =
        at_ < filled_ ? record_end(begin, buffer_.data() + filled_, at_end_, dialect_) : RecordEnd();
    if ((end == nullptr ? filled_ - at_ : end - begin) > kMostRecordBytes) throw TooLong{offset()};
    if (end != nullptr) {
      at_ = std::min(filled_, end + 1 - buffer_.data());
      misquoted_ = misquoted;
      return std::string_view(begin, end);
    }
    const Index step = std::max(kReadBytes, 2 * (filled_ - at_));
    buffer_offset_ += std::exchange(at_, 0);
    // One byte more than is left shows the end.
    const Index wanted = std::clamp<Index>(file_->size() - buffer_offset_ + 1, 1, step);
    if (std::ssize(buffer_) < wanted + kScanPadding) buffer_.resize(wanted + kScanPadding);
    filled_ = file_->read_some(buffer_offset_, buffer_.data(), wanted);
    at_end_ = filled_ < wanted;
  }
}

Index line_of(const File& file, Index offset) {
  Index line = 1;
  for (Index at = 0; at < offset; at += kReadBytes)
    line += std::ranges::count(file.read_text(at, std::min(kReadBytes, offset - at)), '\n');
  return line;
}

void fail_too_long(const File& file, const std::string& path, Index offset) {
  fail<InputError>(
      "{}, line {}: the line is longer than the limit of {} MiB; each example needs a line of its own", path,
      line_of(file, offset), kMostRecordBytes >> 20);
}

}  // namespace shardgrad::detail
