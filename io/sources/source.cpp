#include "shardgrad/io/sources/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"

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

void visit_start_rows(const Source& source, StartRows which, Index rows,
                      const std::function<void(std::span<const Row>)>& visit) {
  if (which == StartRows::evenly_spaced)
    return sample_rows(source, kSampleRunRows, rows / kSampleRunRows + 1, visit);
  scan_rows(source, {0, std::min(rows, source.size())}, [&](std::span<const Row> some) {
    visit(some);
    return true;
  });
}

void sample_rows(const Source& source, Index run_rows, Index most_runs,
                 const std::function<void(std::span<const Row>)>& visit) {
  const Index runs = (source.size() + run_rows - 1) / run_rows;
  const Index taken = std::min(runs, most_runs);
  RowBuffer buffer;
  for (Index i = 0; i < taken; ++i) {
    const Index first = i * runs / taken * run_rows;
    const RowRange run{first, std::min(first + run_rows, source.size())};
    check_stop();
    source.read({&run, 1}, buffer);
    visit(buffer.rows);
  }
}

}  // namespace shardgrad::detail
