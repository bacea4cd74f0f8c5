#include "shardgrad/io/sources/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/kernels/scan.h"

namespace shardgrad::detail {

std::string_view to_string(FileFormat format) {
  return std::array{"csv", "criteo", "libsvm", "libffm"}.at(static_cast<std::size_t>(format));
}

ReadHints ReadHints::overridden_by(const TextLayout& given) const {
  ReadHints hints = *this;
  if (given.format) hints.layout.format = given.format;
  if (given.separator) hints.layout.separator = given.separator;
  if (given.header) hints.layout.header = given.header;
  if (given.quoting) hints.layout.quoting = given.quoting;
  if (given.pad_rows) hints.layout.pad_rows = given.pad_rows;
  if (given.label_weights) hints.layout.label_weights = given.label_weights;
  return hints;
}

void ReadHints::want(const std::vector<std::string>& columns) {
  for (const std::string& column : columns) {
    wanted.push_back(column);
    if (needed) needed->push_back(column);
    std::erase_if(ignored, std::bind_front(same_name, column));
  }
}

Index Source::grain() const { return usual_grain(size()); }

std::string Source::place_of(const Row& row) const { return fmt::format("row {}", row.number + 1); }

void require_same_data(const Communicator& world, Index measure, const std::string& place) {
  if (world.min(measure) != world.max(measure))
    fail<InputError>("the ranks see different data at {}; every node needs the same files", place);
}

void list_rows(std::span<const RowRange> ranges, RowBuffer& buffer) {
  buffer.rows.clear();
  for (const RowRange& range : ranges) {
    for (Index number = range.begin; number < range.end; ++number) buffer.rows.push_back({.number = number});
  }
}

Index usual_grain(Index rows) {
  constexpr Index kSmallest = 16, kLargest = 256, kMostRuns = Index{1} << 16;
  Index grain = kSmallest;
  while (grain < kLargest && rows > grain * kMostRuns) grain *= 2;
  return grain;
}

void scan_rows(const Source& source, RowRange range, const std::function<bool(std::span<const Row>)>& visit) {
  constexpr Index kPieceRows = 4096;
  RowBuffer buffer;
  for (Index first = range.begin; first < range.end; first += kPieceRows) {
    const RowRange piece{first, std::min(first + kPieceRows, range.end)};
    check_stop();
    source.read({&piece, 1}, buffer);
    if (!visit(buffer.rows)) return;
  }
}

RowSample::RowSample(const Source& source)
    : source_(&source), runs_(runs_in(std::min(source.size(), kMostRows))) {
  // Each rank holds a sample, so runs beyond this are read again when they are needed.
  constexpr Index kMostKeptBytes = Index{16} << 20;
  RowBuffer buffer;
  for (Index kept_bytes = 0; std::ssize(kept_) < runs_ && kept_bytes < kMostKeptBytes;) {
    check_stop();
    read_run(std::ssize(kept_), runs_, buffer);
    // The buffer also holds the rows around the run, so only its own are copied.
    Index size = kScanPadding;
    for (const Row& row : buffer.rows) size += row.size;
    RowBuffer& run = kept_.emplace_back(RowBuffer{buffer.rows, std::vector<char>(size)});
    for (char* to = run.bytes.data(); Row & row : run.rows) {
      std::ranges::copy(row.view(), to);
      row.bytes = to;
      to += row.size;
    }
    kept_bytes += size;
  }
}

void RowSample::read_run(Index run, Index runs, RowBuffer& buffer) const {
  const Index first = run * runs_in(source_->size()) / runs * kSampleRunRows;
  const RowRange range{first, std::min(first + kSampleRunRows, source_->size())};
  source_->read({&range, 1}, buffer);
}

Index RowSample::runs_taken(Index most_rows) const {
  return std::min(runs_in(source_->size()), std::max<Index>(2, most_rows / kSampleRunRows));
}

std::span<const Row> RowSample::taken_run(Index i, Index taken, RowBuffer& buffer) const {
  const Index runs = std::max(runs_, taken), run = i * runs / taken;
  check_stop();
  if (runs == runs_ && run < std::ssize(kept_)) return kept_[run].rows;
  read_run(run, runs, buffer);
  return buffer.rows;
}

void RowSample::for_each_run(const std::function<void(std::span<const Row>)>& visit, Index most_rows) const {
  RowBuffer buffer;
  for (Index i = 0, taken = runs_taken(most_rows); i < taken; ++i) visit(taken_run(i, taken, buffer));
}

}  // namespace shardgrad::detail
