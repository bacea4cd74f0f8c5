#include "shardgrad/io/sources/request_rows.h"

#include <cstring>

#include "shardgrad/core/kernels/scan.h"

namespace shardgrad::detail {
namespace {

// Valid until the next call on this thread.
std::string_view tidied(std::string_view text) {
  thread_local std::string copy;
  const auto is_plain = [](char byte) { return byte > ' ' && byte <= '~'; };
  if (std::ranges::all_of(text, is_plain)) return text;
  tidy_text(copy = text);
  return copy;
}

}  // namespace

RequestRows::Value RequestRows::text(std::string_view text) {
  const std::size_t begin = bytes_.size();
  bytes_.push_back(static_cast<char>(Cell::Kind::text));
  return {begin, bytes_.append(tidied(text)).size()};
}

void RequestRows::begin_list() {
  list_start_ = bytes_.size();
  bytes_.push_back(static_cast<char>(Cell::Kind::list));
}

void RequestRows::add_item(std::string_view text) {
  text = tidied(text);
  const auto length = static_cast<std::uint32_t>(text.size());
  bytes_.push_back(static_cast<char>(Cell::Kind::text));
  bytes_.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
}

Index RequestRows::bytes() const {
  Index total = std::ssize(bytes_);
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
  for (const RequestRows::Column& column : rows.columns) {
    if (column.is_shared) part.shared_cells.push_back(part.names.size());
    if (std::ranges::any_of(column.values, is_list)) part.typed_cells.push_back(part.names.size());
    part.names.emplace_back(tidied(column.name));
  }
  return part;
}

bool RequestSource::show(const RequestRows& rows) {
  const Part part = part_of(rows), &known = parts_[0];
  if (part.names != known.names || part.shared_cells != known.shared_cells ||
      part.typed_cells != known.typed_cells)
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
    std::memcpy(&bytes[start], &rows_->bytes_[begin], end - begin);
    *next_end++ = static_cast<std::uint32_t>(size);
  }
  return PackedCells{{bytes.data(), ends.data(), columns.size()}};
}

std::string RequestSource::place_of(const Row& row) const {
  return rows_->place_of ? rows_->place_of(row.number) : Source::place_of(row);
}

}  // namespace shardgrad::detail
