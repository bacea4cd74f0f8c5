#include "shardgrad/io/sources/text/records.h"

#include <utility>

#include "shardgrad/core/error.h"
#include "shardgrad/io/sources/text/quotes.h"

namespace shardgrad::detail {
namespace {

constexpr Index kReadBytes = Index{256} << 10;

// Elsewhere in a cell, as in 5" nail, a quote is an ordinary character.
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

}  // namespace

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

}  // namespace shardgrad::detail
