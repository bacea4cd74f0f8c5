#include "shardgrad/io/detail/records.h"

#include <cstring>

#include "shardgrad/core/error.h"
#include "shardgrad/io/detail/text.h"

namespace shardgrad::detail {
namespace {

constexpr Index kReadBytes = Index{256} << 10;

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

}  // namespace

const char* record_end(const char* begin, const char* end, bool complete, const Dialect& dialect) {
  for (const char* at = begin;;) {
    at = find_newline_or_quote(at, end);
    if (at == end) return complete ? end : nullptr;
    if (*at == '\n') return at;
    if (dialect.sparse() || !opens_cell(begin, at, dialect.separator)) {
      ++at;
      continue;
    }
    const char* closing = closing_quote(at + 1, end);
    const char* after = closing == end ? end : std::find_if_not(closing + 1, end, [&](char c) {
      return is_padding(c, dialect.separator);
    });
    const bool too_far = after - begin > kMostRecordBytes;
    if (after == end && !complete && !too_far) return nullptr;
    if (closing != end && !too_far && (after == end || *after == '\n' || *after == dialect.separator)) {
      at = after;
      continue;
    }
    const char* newline = std::find(at, end, '\n');
    return newline != end || complete ? newline : nullptr;
  }
}

bool is_blank(std::string_view record, const Dialect& dialect) {
  constexpr char kDosEndOfFile = '\x1A';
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
    const char* end =
        at_ < filled_ ? record_end(begin, buffer_.data() + filled_, at_end_, dialect_) : nullptr;
    if ((end == nullptr ? filled_ - at_ : end - begin) > kMostRecordBytes) throw TooLong{offset()};
    if (end != nullptr) {
      at_ = std::min(filled_, end + 1 - buffer_.data());
      return std::string_view(begin, end);
    }
    const Index wanted = std::max(kReadBytes, 2 * (filled_ - at_));
    buffer_offset_ += std::exchange(at_, 0);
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
      "{}, line {}: the line is longer than the limit of {} MiB; is this a text file with one example a "
      "line?",
      path, line_of(file, offset), kMostRecordBytes >> 20);
}

const char* CellSplitter::split(std::string_view record, char separator) {
  if (record.ends_with('\r')) record.remove_suffix(1);
  record_ = record;
  if (ends_.size() <= record.size() + kScanPadding) ends_.resize(record.size() + kScanPadding + 1);
  const LineScan scan = find_separators(record, separator, ends_.data());
  if (!scan.plain) return split_quoted(separator);
  ends_[scan.separators] = record.size();
  cells_.resize(scan.separators + 1);
  std::uint32_t start = 0;
  for (Index i = 0; i <= scan.separators; start = ends_[i++] + 1)
    cells_[i] = {record.data() + start, ends_[i] - start};
  return nullptr;
}

const char* CellSplitter::split_quoted(char separator) {
  cells_.clear();
  if (unescaped_.size() < record_.size() + kScanPadding) unescaped_.resize(record_.size() + kScanPadding);
  char* spare = unescaped_.data();
  const char* end = record_.data() + record_.size();
  const auto skip_padding = [&](const char* at) {
    return std::find_if_not(at, end, [&](char c) { return is_padding(c, separator); });
  };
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
      char* start = spare;
      for (++at; at < closing; at += *at == '"' ? 2 : 1) {
        if (*at != '\r' || at[1] != '\n') *spare++ = *at;
      }
      cell = {start, spare};
      at = skip_padding(closing + 1);
      if (at != end && *at != separator)
        return "text follows a closing quote; a quote inside a quoted cell must be doubled, and each one "
               "closed";
    }
    ends_[cells_.size()] = at - record_.data();
    cells_.push_back(trim(cell));
    if (at == end) return nullptr;
  }
}

std::string_view CellSplitter::raw(std::size_t cell) const {
  const std::uint32_t start = cell == 0 ? 0 : ends_[cell - 1] + 1;
  return record_.substr(start, ends_[cell] - start);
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
