#include "shardgrad/io/sources/text/splitter.h"

#include <cstring>
#include <utility>

#include "shardgrad/core/kernels/scan.h"
#include "shardgrad/io/sources/text/records.h"

namespace shardgrad::detail {
namespace {

constexpr std::uint32_t kBeforeFirst = UINT32_MAX;  // the end before a cell that starts at 0

}  // namespace

const char* CellSplitter::split(std::string_view record, const Dialect& dialect,
                                std::optional<Quoting> quoting) {
  if (record.ends_with('\r')) record.remove_suffix(1);
  record_ = dialect.merges_spaces ? trim(record) : record;
  if (ends_.size() < record.size() + kScanPadding + 2)
    ends_.resize(record.size() + kScanPadding + 2, kBeforeFirst);
  is_like_csv_ = dialect.separator.size() == 1 && !dialect.merges_spaces;
  if (!is_like_csv_) return split_slowly(dialect, quoting);
  const LineScan scan = find_separators(record, dialect.separator[0], ends_.data() + 1);
  if (!scan.plain) return split_slowly(dialect, quoting);
  ends_[scan.separators + 1] = record.size();
  cells_ = {record.data(), ends_.data(), static_cast<std::size_t>(scan.separators + 1)};
  return nullptr;
}

const char* CellSplitter::split_slowly(const Dialect& dialect, std::optional<Quoting> quoting) {
  if (record_.find('\0') != std::string_view::npos) return "the row holds a NUL byte, so the file is damaged";
  if (clean_.size() < ends_.size()) clean_.resize(ends_.size());
  if (clean_ends_.size() < ends_.size()) clean_ends_.resize(ends_.size(), kBeforeFirst);
  char* next = clean_.data();
  const char* end = record_.data() + record_.size();
  std::size_t count = 0;
  for (const char* at = record_.data();; at += dialect.separator.size()) {
    at = std::find_if_not(
        at, end, [&](char c) { return dialect.merges_spaces ? is_space(c) : dialect.is_padding(c); });
    QuotedCell quoted;
    if (at != end && *at == '"') {
      if (quoting != Quoting::none) quoted = find_quoted(at, end, dialect, quoting);
      if (quoted.closing == nullptr && !dialect.allows_stray_quotes()) {
        return quoted.is_unclosed
                   ? "a quote is opened and never closed; if cells are not quoted, pass `quoting none`"
                   : "text follows a closing quote; double each quote inside a quoted cell, or pass "
                     "`quoting none`";
      }
      if (quoted.closing == nullptr || quoted.style != Quoting::rfc) is_like_csv_ = false;
    }
    std::string_view cell(at, end);
    if (quoted.closing != nullptr) {
      cell = {next, unescape(at, quoted, next)};
      at = quoted.after;
    } else {
      cell = cell.substr(0, cell.find(dialect.separator));
      at += cell.size();
    }
    cell = trim(cell);
    std::memmove(next, cell.data(), cell.size());
    next += cell.size() + 1;
    ends_[++count] = at - record_.data();
    clean_ends_[count] = next - 1 - clean_.data();
    if (at == end) break;
  }
  cells_ = {clean_.data(), clean_ends_.data(), count};
  if (dialect.quoting || width_as_rows(record_, dialect) != static_cast<Index>(count)) return nullptr;
  return "a stray quote joins the lines up to the next one, though each is a whole row; pass `quoting none` "
         "if they are rows, or `quoting rfc` if they are one";
}

void CellSplitter::append(std::string_view cell) {
  const std::size_t count = cells_.count, used = cells_.ends[count];
  const bool is_in_record = cells_.text != clean_.data();
  clean_.resize(std::max(clean_.size(), used + 1 + cell.size() + kScanPadding));
  clean_ends_.resize(std::max(clean_ends_.size(), count + 2 + kScanPadding));
  if (is_in_record) {
    std::copy_n(cells_.text, used, clean_.data());
    std::copy_n(cells_.ends, count + 1, clean_ends_.data());
  }
  std::ranges::copy(cell, clean_.data() + used + 1);
  clean_ends_[count + 1] = used + 1 + cell.size();
  cells_ = {clean_.data(), clean_ends_.data(), count + 1};
  is_like_csv_ = false;
}

std::optional<std::string_view> SparseRecord::split(std::string_view record, Form form) {
  const auto [with_fields, with_weights] = form;
  label = {};
  weight = {};
  group = {};
  entries.clear();
  bool first = true;
  for (std::string_view word = next_word(record); !word.empty() && word[0] != '#'; word = next_word(record)) {
    const auto colons = std::ranges::count(word, ':');
    if (std::exchange(first, false) && colons <= (with_weights ? 1 : 0) && !word.starts_with("qid:")) {
      label = word.substr(0, word.find(':'));
      weight = word.substr(std::min(label.size() + 1, word.size()));
    } else if (word.starts_with("qid:")) {
      group = word.substr(word.find(':') + 1);
    } else {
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
