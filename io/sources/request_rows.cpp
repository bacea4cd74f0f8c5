#include "shardgrad/io/sources/request_rows.h"

#include <cstring>

#include "shardgrad/core/kernels/scan.h"

namespace shardgrad::detail {
namespace {

// A copy of a fixed size is one instruction. Both places must have room for it.
constexpr std::size_t kShortBytes = 16;

void copy_short_or_long(char* to, const char* from, std::size_t size) {
  size <= kShortBytes ? std::memcpy(to, from, kShortBytes) : std::memcpy(to, from, size);
}

}  // namespace

char* RequestRows::extend(std::size_t bytes) {
  if (used_ + bytes + kShortBytes > bytes_.size()) bytes_.resize(2 * (used_ + bytes + kShortBytes));
  return &bytes_[std::exchange(used_, used_ + bytes)];
}

std::size_t RequestRows::add_text(std::size_t head_bytes, std::string_view text) {
  char* head = extend(head_bytes + text.size());
  *head = static_cast<char>(Cell::Kind::text);
  bool is_plain = true;
  for (char* to = head + head_bytes; const char byte : text) is_plain &= (*to++ = byte) > ' ' && byte <= '~';
  if (is_plain) return text.size();
  std::string tidy(text);
  tidy_text(tidy);
  used_ -= text.size() - tidy.copy(head + head_bytes, tidy.size());
  return tidy.size();
}

RequestRows::Value RequestRows::text(std::string_view text) {
  const std::size_t begin = used_;
  add_text(1, text);
  return {begin, used_};
}

void RequestRows::begin_list() {
  list_start_ = used_;
  *extend(1) = static_cast<char>(Cell::Kind::list);
}

void RequestRows::add_item(std::string_view text) {
  const std::size_t begin = used_;
  const auto length = static_cast<std::uint32_t>(add_text(PackedCells::kItemHeadBytes, text));
  std::memcpy(&bytes_[begin + 1], &length, sizeof length);
}

Index RequestRows::bytes() const {
  Index total = static_cast<Index>(used_);
  for (const Column& column : columns) {
    if (column.is_shared)
      total += (size - 1) * static_cast<Index>(column.values[0].end - column.values[0].begin);
  }
  return total;
}

RequestSource::RequestSource(const RequestRows& rows, std::string name)
    : parts_{part_of(rows)}, rows_(&rows) {
  parts_[0].name = std::move(name);
}

Part RequestSource::part_of(const RequestRows& rows) {
  const auto is_list = [&](RequestRows::Value value) {
    return rows.bytes_[value.begin] == static_cast<char>(Cell::Kind::list);
  };
  Part part{.width = std::ssize(rows.columns)};
  part.most_list_entries = rows.most_list_entries;
  for (const RequestRows::Column& column : rows.columns) {
    if (column.is_shared) part.shared_cells.push_back(part.names.size());
    if (std::ranges::any_of(column.values, is_list)) part.typed_cells.push_back(part.names.size());
    tidy_text(part.names.emplace_back(column.name));
  }
  return part;
}

bool RequestSource::show(const RequestRows& rows) {
  const Part part = part_of(rows), &known = parts_[0];
  if (part.names != known.names || part.shared_cells != known.shared_cells ||
      part.typed_cells != known.typed_cells || part.most_list_entries != known.most_list_entries)
    return false;
  rows_ = &rows;
  return true;
}

Cells RequestSource::cells(const Row& row) const {
  thread_local std::vector<char> bytes;
  thread_local std::vector<std::uint32_t> ends;
  const std::vector<RequestRows::Column>& columns = rows_->columns;
  ends.resize(1 + columns.size() + kScanPadding);
  std::size_t size = 0;
  for (std::uint32_t* next_end = &ends[1]; const RequestRows::Column& column : columns) {
    const auto [begin, end] = column.values[column.is_shared ? 0 : row.number];
    const std::size_t start = std::exchange(size, size + end - begin);
    if (size > UINT32_MAX) return Malformed{"the row is larger than the limit of 4 GiB"};
    if (bytes.size() < size + kScanPadding) bytes.resize(2 * size + kScanPadding);
    copy_short_or_long(&bytes[start], &rows_->bytes_[begin], end - begin);
    *next_end++ = static_cast<std::uint32_t>(size);
  }
  return PackedCells{{bytes.data(), ends.data(), columns.size()}};
}

std::string RequestSource::place_of(const Row& row) const {
  return rows_->place_of ? rows_->place_of(row.number) : Source::place_of(row);
}

}  // namespace shardgrad::detail
