// A model keeps the hashes of a few hundred evenly spaced runs of its rows. Where one of them turns up again,
// so have the rows around it. A single row proves less, since equal rows may come by chance; but where the
// data has no such twins, many single rows show that it has been shuffled.
//
// Rows may also come again with changed cells. So if the data goes on past an earlier run's latest time, all
// rows up to that time count as known.

#include "shardgrad/apps/ctr/train/known_rows.h"

#include <mutex>
#include <set>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/time_columns.h"
#include "shardgrad/io/sources/subset.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kPrintedRuns = 256;

// Of the cells in use, whatever their order and the file's format.
class RowHasher {
 public:
  RowHasher(const Source& data, const DataSchema& schema)
      : schema_(&schema), reader_(data, schema, Labels::required) {
    for (const Column& column : schema.columns) seeds_.push_back(hash_text(lower(column.name)));
  }

  std::vector<std::uint64_t> operator()(std::span<const Row> rows) const {
    std::vector<std::uint64_t> hashes;
    const ColumnReader::Visitor add = [&](int c, const Cell& cell) {
      // A side table may have changed since.
      if (schema_->columns[c].role == Role::ignored || !schema_->columns[c].joined_by.empty()) return;
      NumberText buffer;
      // A column of whole numbers gets ".0" from pandas as soon as it has one gap.
      hashes.back() += hash_text(id_token(spelled(cell, buffer), cell.decimal_comma), seeds_[c]);
      for (const Cell& item : cell.items()) hashes.back() += hash_text(spelled(item, buffer), seeds_[c]);
    };
    for (const Row& row : rows) {
      hashes.push_back(0);
      reader_.read({&row, 1}, add);
    }
    return hashes;
  }

 private:
  const DataSchema* schema_;
  ColumnReader reader_;
  std::vector<std::uint64_t> seeds_;
};

std::uint64_t hash_of_run(std::span<const std::uint64_t> rows) {
  return hash_bytes(rows.data(), rows.size_bytes(), 0);
}

}  // namespace

RowPrints prints_of(const RowSample& sample, const DataSchema& schema) {
  const Source& data = sample.source();
  const RowHasher hashes_of(data, schema);
  RowPrints prints{.gap = (data.size() / kPrintedRuns / kSampleRunRows + 2) * kSampleRunRows};
  std::set<std::uint64_t> distinct;
  Index rows = 0;
  const auto add_run = [&](std::span<const Row> run) {
    const std::vector<std::uint64_t> hashes = hashes_of(run);
    // A run of few different rows could come again by chance.
    const bool is_telling =
        std::ssize(run) == kSampleRunRows && std::set(hashes.begin(), hashes.end()).size() >= 4;
    prints.runs.push_back(is_telling ? hash_of_run(hashes) : 0);
    prints.rows.push_back(hashes.front());
    return hashes;
  };
  sample.for_each_run(
      [&](std::span<const Row> run) {
        const std::vector<std::uint64_t> hashes = add_run(run);
        distinct.insert(hashes.begin(), hashes.end());
        rows += std::ssize(run);
      },
      kPrintedRuns * kSampleRunRows);
  scan_rows(data, {std::max<Index>(0, data.size() - kSampleRunRows), data.size()},
            [&](std::span<const Row> run) { return !add_run(run).empty(); });

  const std::vector<double> sampled = row_times(sample, schema);
  const std::span<const double> times = without_strays(sampled);
  // The very latest rows may have missed the sample, but hardly by as much as its last few span.
  if (!times.empty())
    prints.until = data.size() <= RowSample::kMostRows
                       ? times.back()
                       : 2 * times.back() - times[times.size() - std::min<std::size_t>(times.size(), 8)];
  // One pair of twins is assumed, since a sample of large data may miss all.
  const Index twins = 1 + rows - std::ssize(distinct);
  if (times.empty() && 32 * twins * data.size() > rows * rows) prints.rows.clear();
  return prints;
}

KnownRows::KnownRows(const RowSample& sample, const DataSchema& schema, std::span<const RowPrints> prints,
                     const Communicator& world) {
  if (prints.empty()) return;
  const Source& data = sample.source();
  std::unordered_multimap<std::uint64_t, RowRange> around_runs;
  std::unordered_map<std::uint64_t, Index> singles;
  for (const RowPrints& run : prints) {
    // The last run ends the known rows, and the one before it reaches no further.
    for (Index left = std::ssize(run.runs); const std::uint64_t hash : run.runs)
      around_runs.emplace(hash, RowRange{-run.gap, --left < 2 ? kSampleRunRows : run.gap});
    for (const std::uint64_t hash : run.rows) singles.emplace(hash, singles.size());
  }
  std::vector<RowRange> found;
  std::vector<Index> first_places(singles.size(), data.size());
  std::mutex mutex;
  const RowHasher hashes_of(data, schema);
  for_each_piece(data, world, [&](RowRange piece) {
    thread_local RowBuffer buffer;
    const RowRange with_next{piece.begin, std::min(piece.end + kSampleRunRows - 1, data.size())};
    data.read({&with_next, 1}, buffer);
    const std::vector<std::uint64_t> hashes = hashes_of(buffer.rows);
    for (Index number = piece.begin; number < piece.end; ++number) {
      const auto run = std::span(hashes)
                           .subspan(number - piece.begin)
                           .first(std::min(kSampleRunRows, data.size() - number));
      const auto single = singles.find(run.front());
      auto [match, end] = around_runs.equal_range(hash_of_run(run));
      if (match == end && single == singles.end()) continue;
      const std::scoped_lock lock(mutex);
      for (; match != end; ++match)
        found.push_back({number + match->second.begin, number + match->second.end});
      if (single != singles.end())
        first_places[single->second] = std::min(first_places[single->second], number);
    }
  });

  std::multimap<Index, Index> in_order;
  for (const std::vector<RowRange>& of_rank : world.all_gather(found)) {
    for (const RowRange& range : of_rank) in_order.emplace(range.begin, range.end);
  }
  for (const auto& [begin, end] : in_order) {
    if (ranges.empty() || begin > ranges.back().end) ranges.push_back({begin, end});
    ranges.back().end = std::max(ranges.back().end, end);
  }
  world.min(first_places);
  std::vector<double> sampled;
  world.together([&] { sampled = row_times(sample, schema); });
  const std::span<const double> times = without_strays(sampled);
  std::optional<double> latest;
  for (const RowPrints& run : prints) {
    const Index scattered = std::ranges::count_if(run.rows, [&](std::uint64_t hash) {
      const Index place = first_places[singles.at(hash)];
      return place < data.size() && !holds(place, std::nullopt);
    });
    const bool is_crossed =
        run.until && !times.empty() && times.front() <= run.until && times.back() > run.until;
    if (is_crossed || scattered > 1 + (run.until ? 0 : std::ssize(run.rows) / 8))
      latest = std::max(latest, std::optional(run.until.value_or(HUGE_VAL)));
  }
  until = latest;
}

bool KnownRows::holds(Index number, std::optional<double> time) const {
  const auto range = std::ranges::upper_bound(ranges, number, {}, &RowRange::end);
  return (range != ranges.end() && range->begin <= number) || (until && time <= until);
}

}  // namespace shardgrad::ctr::detail
