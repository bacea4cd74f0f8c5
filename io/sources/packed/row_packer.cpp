#include "shardgrad/io/sources/packed/row_packer.h"

#include <algorithm>

#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/kernels/scan.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kSizeBytes = sizeof(std::uint32_t);
constexpr std::size_t kFlushBytes = std::size_t{256} << 10;
// Few enough to stay in cache until they are rows.
constexpr Index kCellsAtOnce = 16'384;
constexpr Index kRowsBetweenChecks = 4096;

// A column's arrays, without the vectors between.
struct ColumnView {
  const char* bytes;
  const std::size_t* starts;
  const Cell::Kind* kinds;
};

// Gives the end of what it wrote.
char* write_lengths(std::span<const std::uint32_t> lengths, char* at) {
  std::uint32_t all_bits = 0;
  for (const std::uint32_t length : lengths) all_bits |= length;
  const std::size_t each = all_bits <= UINT8_MAX ? 1 : kSizeBytes;
  if (each == 1) {
    std::ranges::copy(lengths, at);
  } else {
    std::memcpy(at, lengths.data(), lengths.size_bytes());
  }
  at += each * lengths.size();
  *at = static_cast<char>(each);
  return at + 1;
}

}  // namespace

RowPacker::RowPacker(RunStore& store, Index first_row, Index stride)
    : store_(&store),
      next_row_(first_row),
      stride_(stride),
      open_run_{.first_row = first_row, .store = store.number} {}

void RowPacker::add(std::span<const ColumnPacker> columns, RowRange rows) {
  const Index at_once = std::clamp<Index>(kCellsAtOnce / std::max<Index>(1, std::ssize(columns)), 8, 512);
  columns_.resize(columns.size());
  for (Index begin = rows.begin; begin < rows.end; begin += at_once) {
    const Index end = std::min(rows.end, begin + at_once);
    const Index rows_until_check = (kRowsBetweenChecks - next_row_ % kRowsBetweenChecks) % kRowsBetweenChecks;
    if (rows_until_check < end - begin) check_stop();
    for (std::size_t c = 0; c < columns.size(); ++c) {
      columns_[c].clear();
      columns[c]({begin, end}, columns_[c]);
    }
    interleave(end - begin);
  }
}

void RowPacker::interleave(Index rows) {
  const std::size_t count = columns_.size();
  std::size_t most_bytes = rows * (count + 1) * (1 + kSizeBytes) + PackedColumn::kPadding;
  std::vector<ColumnView> views;
  views.reserve(count);
  for (const PackedColumn& column : columns_) {
    views.push_back({column.bytes(), column.starts().data(), column.kinds().data()});
    most_bytes += column.starts().back();
  }
  buffer_.resize(std::max(buffer_.size(), row_start_ + most_bytes));

  std::vector<std::uint32_t> lengths(count);
  for (Index row = 0; row < rows; ++row) {
    char* at = buffer_.data() + row_start_ + kSizeBytes;
    for (std::size_t c = 0; c < count; ++c) {
      const ColumnView& column = views[c];
      const char* const value = column.bytes + column.starts[row];
      const std::size_t length = column.starts[row + 1] - column.starts[row];
      *at = static_cast<char>(column.kinds[row]);
      // A copy of a fixed size is one instruction. The next cell overwrites what is too much.
      if (length <= PackedColumn::kPadding) {
        std::memcpy(at + 1, value, PackedColumn::kPadding);
      } else {
        std::memcpy(at + 1, value, length);
      }
      at += 1 + length;
      lengths[c] = static_cast<std::uint32_t>(length);
    }
    end_row(write_lengths(lengths, at) - buffer_.data());
  }
}

void RowPacker::end_row(std::size_t end) {
  check_row_bytes(end - row_start_);
  const auto size = static_cast<std::uint32_t>(end - row_start_ - kSizeBytes);
  std::memcpy(buffer_.data() + row_start_, &size, sizeof size);
  row_start_ = end;
  ++next_row_;
  const bool is_full = row_start_ - open_run_.offset >= kFlushBytes;
  if (next_row_ % stride_ == 0 || is_full) {
    end_run();
    if (row_start_ >= kFlushBytes) flush();
  }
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
