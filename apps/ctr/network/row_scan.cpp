#include "shardgrad/apps/ctr/network/row_scan.h"

#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kScanBlockRows = 256;
constexpr Index kMostKeptBytes = Index{64} << 20, kOtherBytesOfRow = 32;

}  // namespace

std::vector<BadRow> bad_rows_in(const Batch& batch) {
  std::vector<BadRow> bad;
  for (const BlockData& block : batch.blocks())
    bad.insert(bad.end(), block.examples.bad.begin(), block.examples.bad.end());
  return bad;
}

Examples RowScan::read(RowRange places) const {
  if (groups_) return groups_->encode(groups_->read(places));
  thread_local RowBuffer buffer;
  encoder_.source().read({&places, 1}, buffer);
  return encoder_.encode(buffer.rows);
}

// The batch may follow the machine, since a row's outputs do not depend on the others.
Batching RowScan::batching_for(const Communicator& communicator) const {
  const Index blocks =
      std::min(1 + size() / kScanBlockRows, std::max<Index>(16, 4 * communicator.sum(thread_count())));
  return {size(), blocks * kScanBlockRows, kScanBlockRows};
}

void RowScan::check(BadRowCount& bad_rows, const Communicator& communicator) const {
  const Batching batching = batching_for(communicator);
  for (Index step = 0; step < batching.steps(); ++step) {
    std::vector<std::vector<BadRow>> by_block(batching.blocks());
    communicator.together([&] {
      check_stop();
      parallel_for(batching.blocks(), [&](Index block) {
        if (block % communicator.size() == communicator.rank())
          by_block[block] = read(batching.block_rows(step, block)).bad;
      });
    });
    std::vector<BadRow> found;
    for (const std::vector<BadRow>& some : by_block) found.insert(found.end(), some.begin(), some.end());
    bad_rows.add(found, encoder_.source(), communicator);
  }
}

Batch RowScan::prepare(Network& network, Index number, BadRowCount& bad_rows) const {
  const Communicator& communicator = network.store().communicator();
  const Batching batching = batching_for(communicator);
  communicator.together(check_stop);
  Batch batch = network.prepare(
      {.blocks = batching.blocks(),
       .block_size = groups_ ? groups_->most_rows(kScanBlockRows) : kScanBlockRows,
       .is_for_training = false},
      [&](Index block) {
        const RowRange places = batching.block_rows(number, block);
        const auto kept = kept_.find(places.begin);
        return kept != kept_.end() ? kept->second : read(places);
      },
      number * batching.blocks());
  for (Index block = batch.first_block(); const BlockData& data : batch.blocks()) {
    const Examples& examples = data.examples;
    const Index first = batching.block_rows(number, block++).begin;
    if (keeps_examples_ && examples.size > 0 && !examples.twin && kept_bytes_ < kMostKeptBytes &&
        kept_.try_emplace(first, examples).second)
      kept_bytes_ += examples.dense.byte_size() + examples.keys.byte_size() +
                     2 * examples.lists.ids.byte_size() + kOtherBytesOfRow * examples.size;
  }
  bad_rows.add(bad_rows_in(batch), encoder_.source(), communicator);
  if (number + 1 == batching.steps()) communicator.together([&] { encoder_.source().confirm_reads(); });
  return batch;
}

void RowScan::run(Network& network, BadRowCount& bad_rows,
                  const std::function<void(const Batch&, const BatchOutputs&, bool)>& visit,
                  UnknownIds* unknown) const {
  const Index count = batches(network.store().communicator());
  for (Index number = 0; number < count; ++number) {
    const Batch batch = prepare(network, number, bad_rows);
    visit(batch, network.evaluate(batch, unknown), number + 1 == count);
  }
}

}  // namespace shardgrad::ctr::detail
