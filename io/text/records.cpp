#include "shardgrad/io/text/records.h"

#include <cstring>

#include "shardgrad/core/error.h"
#include "shardgrad/io/data/cell_values.h"

namespace shardgrad::detail {
namespace {

constexpr Index kReadBytes = Index{256} << 10;
constexpr std::uint32_t kBeforeFirst = UINT32_MAX;  // the end before a cell that starts at 0

bool is_padding(char c, char separator) { return is_space(c) && c != separator; }

// Elsewhere in a cell, as in 5" nail, a quote is an ordinary character.
bool opens_cell(const char* begin, const char* quote, char separator) {
  while (quote > begin && is_padding(quote[-1], separator)) --quote;
  return quote == begin || quote[-1] == separator;
}

// The quote that closes the cell whose text starts at `text`, or `end`.
const char* closing_quote(const char* text, const char* end) {
  for (;; text += 2) {
    text = std::find(text, end, '"');
    if (end - text < 2 || text[1] != '"') return text;
  }
}

// Two stray quotes in one column, such as ditto marks, make one well-formed record of all rows between them.
bool swallows_rows(std::string_view record, char separator, Index cells) {
  // Fewer separators could be a text's own.
  constexpr Index kLeastSwallowed = 6;
  if (record.find('\n') == std::string_view::npos) return false;
  Index lines = 0;
  for (std::size_t start = 0; start < record.size();) {
    const std::string_view line = record.substr(start, record.find('\n', start) - start);
    start += line.size() + 1;
    if (trim(line).empty()) continue;
    if (std::ranges::count(line, separator) != cells - 1) return false;
    ++lines;
  }
  return (lines - 1) * (cells - 1) >= kLeastSwallowed;
}

}  // namespace

RecordEnd record_end(const char* begin, const char* end, bool complete, const Dialect& dialect) {
  for (const char* at = begin;;) {
    at = find_newline_or_quote(at, end);
    if (at == end) return {complete ? end : nullptr};
    if (*at == '\n') return {at};
    if (dialect.sparse() || !opens_cell(begin, at, dialect.separator)) {
      ++at;
      continue;
    }
    const char* closing = closing_quote(at + 1, end);
    const char* after = closing == end ? end : std::find_if_not(closing + 1, end, [&](char c) {
      return is_padding(c, dialect.separator);
    });
    const bool too_far = after - begin > kMostRecordBytes;
    if (after == end && !complete && !too_far) return {};
    if (closing != end && !too_far && (after == end || *after == '\n' || *after == dialect.separator)) {
      at = after;
      continue;
    }
    const char* newline = std::find(at, end, '\n');
    return {newline != end || complete ? newline : nullptr, true};
  }
}

bool is_blank(std::string_view record, const Dialect& dialect) {
  constexpr char kDosEndOfFile = '\x1A';
  if (!record.empty() && is_digit(record[0]) && record[0] != dialect.separator) return false;
  const char* first = std::find_if_not(record.begin(), record.end(), [&](char c) {
    return c == dialect.separator ? !dialect.keeps_empty_rows || dialect.sparse()
                                  : is_space(c) || c == kDosEndOfFile;
  });
  return first == record.end() || (dialect.sparse() && *first == '#');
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

const char* CellSplitter::split(std::string_view record, char separator) {
  if (record.ends_with('\r')) record.remove_suffix(1);
  record_ = record;
  if (ends_.size() < record.size() + kScanPadding + 2)
    ends_.resize(record.size() + kScanPadding + 2, kBeforeFirst);
  const LineScan scan = find_separators(record, separator, ends_.data() + 1);
  if (!scan.plain) return split_quoted(separator);
  ends_[scan.separators + 1] = record.size();
  cells_ = {record.data(), ends_.data(), static_cast<std::size_t>(scan.separators + 1)};
  return nullptr;
}

const char* CellSplitter::split_quoted(char separator) {
  if (record_.find('\0') != std::string_view::npos) return "the row holds a NUL byte, so the file is damaged";
  if (clean_.size() < ends_.size()) clean_.resize(ends_.size());
  clean_ends_.resize(ends_.size(), kBeforeFirst);
  char* next = clean_.data();
  const char* end = record_.data() + record_.size();
  const auto skip_padding = [&](const char* at) {
    return std::find_if_not(at, end, [&](char c) { return is_padding(c, separator); });
  };
  std::size_t count = 0;
  for (const char* at = record_.data();; ++at) {
    at = skip_padding(at);
    std::string_view cell;
    if (at == end || *at != '"') {
      const char* start = std::exchange(at, std::find(at, end, separator));
      cell = {start, at};
    } else {
      const char* closing = closing_quote(at + 1, end);
      if (closing == end) return "a quote is opened and never closed";
      // A line break in a cell reads the same whatever the file's line ends.
      char* unescaped = next;
      for (++at; at < closing; at += *at == '"' ? 2 : 1) {
        if (*at != '\r' || at[1] != '\n') *unescaped++ = *at;
      }
      cell = {next, unescaped};
      at = skip_padding(closing + 1);
      if (at != end && *at != separator)
        return "text follows a closing quote; double each quote inside a quoted cell";
    }
    cell = trim(cell);
    std::memmove(next, cell.data(), cell.size());
    next += cell.size() + 1;
    ends_[++count] = at - record_.data();
    clean_ends_[count] = next - 1 - clean_.data();
    if (at == end) break;
  }
  cells_ = {clean_.data(), clean_ends_.data(), count};
  return swallows_rows(record_, separator, static_cast<Index>(count))
             ? "a stray quote joins the lines up to the next one, though each is a whole row; quote that "
               "cell and double the quote"
             : nullptr;
}

std::optional<std::string_view> SparseRecord::split(std::string_view record, bool with_fields) {
  label = {};
  entries.clear();
  bool first = true;
  for (std::string_view word = next_word(record); !word.empty() && word[0] != '#'; word = next_word(record)) {
    const auto colons = std::ranges::count(word, ':');
    if (std::exchange(first, false) && colons == 0) {
      label = word;
    } else if (!word.starts_with("qid:")) {
      if (colons != (with_fields ? 2 : 1)) return word;
      const std::size_t index_start = with_fields ? word.find(':') + 1 : 0, value_start = word.rfind(':') + 1;
      const SparseEntry entry{word.substr(0, with_fields ? index_start - 1 : 0),
                              word.substr(index_start, value_start - 1 - index_start),
                              word.substr(value_start)};
      if (entry.index.empty() || (with_fields && entry.field.empty())) return word;
      entries.push_back(entry);
    }
  }
  return std::nullopt;
}

}  // namespace shardgrad::detail
