#include "shardgrad/apps/ctr/network/feed.h"

#include "shardgrad/apps/ctr/config/defaults.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kScanBlockRows = 256;
constexpr Index kMostRowsReported = 5;

}  // namespace

void BadRowCount::add(const Network& network, const Dataset& data) {
  const Communicator& communicator = network.store().communicator();
  std::vector<const BadRow*> mine;
  std::vector<Index> numbers, all;
  for (const BlockData& block : network.blocks()) {
    for (const BadRow& row : block.examples.bad) {
      mine.push_back(&row);
      numbers.push_back(row.record.number);
    }
  }
  if (communicator.sum(std::ssize(mine)) == 0) return;
  for (const std::vector<Index>& part : communicator.all_gather(numbers))
    all.insert(all.end(), part.begin(), part.end());
  std::ranges::sort(all);

  const auto describe = [&](Index number) {
    const auto found = std::ranges::find(numbers, number);
    const BadRow* row = found == numbers.end() ? nullptr : mine[found - numbers.begin()];
    const auto finder = static_cast<int>(communicator.max(row == nullptr ? 0 : communicator.rank()));
    return communicator.broadcast(row == nullptr ? "" : data.place_of(row->record) + row->problem, finder);
  };
  for (const Index number : all) {
    if (++seen > allowed) {
      fail<InputError>("{}{}", describe(number),
                       allowed == 0
                           ? remedy
                           : fmt::format("; that is more than the {} bad rows of --skip-bad-rows", allowed));
    }
    if (reports && seen <= kMostRowsReported) warn("skipped " + describe(number));
  }
}

void RowScan::for_each_batch(Network& network, BadRowCount& bad_rows,
                             const std::function<void()>& visit) const {
  const Communicator& communicator = network.store().communicator();
  // The batch may follow the machine, since a row's outputs do not depend on the others.
  const Index blocks = std::max<Index>(16, 4 * communicator.sum(thread_count()));
  const Batching batching{holdout_ ? holdout_->count : data_->size(), blocks * kScanBlockRows,
                          kScanBlockRows};
  for (Index step = 0; step < batching.steps(); ++step) {
    network.read(blocks, [&](Index block) {
      const RecordRange rows = batching.block_rows(step, block);
      std::vector<RecordRange> ranges;
      for (Index row = rows.begin; row < rows.end; ++row) {
        const Index number = holdout_ ? holdout_->record(row) : row;
        // Near rows are read in one go, with those between them.
        if (ranges.empty() || number - ranges.back().end >= data_->stride())
          ranges.push_back({number, number});
        ranges.back().end = number + 1;
      }
      thread_local RecordBuffer buffer;
      data_->read(ranges, buffer);
      if (holdout_)
        std::erase_if(buffer.records, [&](const Record& record) { return !holdout_->holds(record.number); });
      return parser_.parse(buffer.records);
    });
    bad_rows.add(network, *data_);
    visit();
  }
}

Scoreboard::Scoreboard(const Network& network) : network_(&network) {
  for (const Network::OutputInfo& output : network.outputs()) metrics_.emplace_back(output.task);
}

void Scoreboard::add(const std::vector<std::vector<Tensor>>& results) {
  for (std::size_t b = 0; b < results.size(); ++b) {
    const Examples& examples = network_->blocks()[b].examples;
    for (std::size_t i = 0; i < results[b].size(); ++i) {
      if (const int target = network_->outputs()[i].target; target >= 0)
        metrics_[i].add(results[b][i], examples.targets[target], examples.weights, examples.groups);
    }
  }
}

Evaluation Scoreboard::finish() {
  Evaluation entries;
  for (std::size_t i = 0; i < metrics_.size(); ++i) {
    const Network::OutputInfo& output = network_->outputs()[i];
    if (output.target >= 0)
      entries.push_back({output.name, output.task, metrics_[i].finish(network_->store().communicator())});
  }
  return entries;
}

Evaluation evaluate(Network& network, const RowScan& rows, BadRowCount& bad_rows) {
  Scoreboard board(network);
  rows.for_each_batch(network, bad_rows, [&] { board.add(network.evaluate()); });
  return board.finish();
}

TrainingFeed::TrainingFeed(const Dataset& data, const DataSchema& schema, const TrainFlags& flags)
    : parser_(schema, data),
      holdout_(holdout_of(flags, data.size())),
      batching_(batching_of(flags, data.size())) {
  const std::optional<Random> shuffle =
      flags.no_shuffle ? std::nullopt : std::optional(Random(flags.seed).fork("shuffle"));
  for (Index block = 0; block < batching_.blocks(); ++block)
    streams_.emplace_back(data, batching_, block, shuffle);
}

void TrainingFeed::read(Network& network, Index step) {
  network.read(batching_.blocks(), [&](Index block) {
    const std::span<const Record> records =
        streams_[block].read(step / batching_.steps(), step % batching_.steps());
    if (holdout_.count == 0 || holdout_.tail) return parser_.parse(records);
    std::vector<Record> kept;
    std::ranges::copy_if(records, std::back_inserter(kept),
                         [&](const Record& record) { return !holdout_.holds(record.number); });
    return parser_.parse(kept);
  });
}

}  // namespace shardgrad::ctr::detail
