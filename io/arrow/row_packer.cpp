#include "shardgrad/io/arrow/row_packer.h"

#include <algorithm>

#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/scan.h"
#include "shardgrad/io/data/column_source.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kSizeBytes = sizeof(std::uint32_t);
constexpr std::size_t kFlushBytes = std::size_t{256} << 10;
constexpr std::size_t kMostRowBytes = std::size_t{256} << 20;

}  // namespace

RowPacker::RowPacker(RunStore& store, Index first_row, Index stride)
    : store_(&store),
      next_row_(first_row),
      stride_(stride),
      buffer_(4096),
      used_(kSizeBytes),
      open_run_{.first_row = first_row, .store = store.number} {}

void RowPacker::grow(std::size_t bytes) {
  if (used_ + bytes - row_start_ > kMostRowBytes)
    fail<InputError>("a row is larger than the limit of {} MiB", kMostRowBytes >> 20);
  buffer_.resize(used_ + bytes + used_ / 2);
}

void RowPacker::add_text(std::string_view text) {
  thread_local std::string tidied;
  tidy_text(tidied = text);
  put(Cell::Kind::text, tidied);
}

void RowPacker::begin_list() {
  *room_for(1) = static_cast<char>(Cell::Kind::list);
  ++used_;
  list_start_ = used_;
}

void RowPacker::end_list() {
  lengths_.push_back(static_cast<std::uint32_t>(used_ - *list_start_));
  list_start_.reset();
}

void RowPacker::end_row() {
  std::uint32_t all_bits = 0;
  for (const std::uint32_t length : lengths_) all_bits |= length;
  const std::size_t each = all_bits <= UINT8_MAX ? 1 : kSizeBytes;
  const std::size_t bytes = each * lengths_.size();
  char* const at = room_for(bytes + 1 + kSizeBytes);
  if (each == 1) {
    std::ranges::copy(lengths_, at);
  } else {
    std::memcpy(at, lengths_.data(), bytes);
  }
  at[bytes] = static_cast<char>(each);
  used_ += bytes + 1;
  lengths_.clear();

  const auto size = static_cast<std::uint32_t>(used_ - row_start_ - kSizeBytes);
  std::memcpy(buffer_.data() + row_start_, &size, sizeof size);
  row_start_ = used_;
  ++next_row_;
  const bool is_full = row_start_ - open_run_.offset >= kFlushBytes;
  if (next_row_ % stride_ == 0 || is_full) {
    end_run();
    if (row_start_ >= kFlushBytes) flush();
  }
  used_ = row_start_ + kSizeBytes;
}

void RowPacker::end_run() {
  open_run_.bytes = static_cast<std::uint32_t>(row_start_ - open_run_.offset);
  if (open_run_.bytes > 0) runs_.push_back(open_run_);
  open_run_.first_row = next_row_;
  open_run_.offset = static_cast<Index>(row_start_);
}

void RowPacker::flush() {
  const auto bytes = static_cast<Index>(row_start_);
  const Index start = store_->size.fetch_add(bytes);
  store_->file.write(start, buffer_.data(), bytes);
  for (; flushed_runs_ < runs_.size(); ++flushed_runs_) runs_[flushed_runs_].offset += start;
  row_start_ = 0;
  open_run_.offset = 0;
}

std::vector<PackedRun> RowPacker::finish() {
  end_run();
  flush();
  return std::move(runs_);
}

PackedCells unpack_row(std::string_view row, std::size_t cells) {
  thread_local std::vector<std::uint32_t> storage;
  storage.resize(cells + 1 + kScanPadding);
  std::uint32_t* const ends = storage.data();
  const std::size_t each = static_cast<unsigned char>(row.back());
  const char* const lengths = &row.back() - each * cells;
  std::uint32_t end = 0;
  for (std::size_t i = 0; i < cells; ++i) {
    std::uint32_t length = static_cast<unsigned char>(lengths[i]);
    if (each != 1) std::memcpy(&length, lengths + i * kSizeBytes, sizeof length);
    end += 1 + length;
    ends[i + 1] = end;
  }
  return {{row.data(), ends, cells}};
}

}  // namespace shardgrad::detail
