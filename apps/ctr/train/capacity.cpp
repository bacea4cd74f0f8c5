#include "shardgrad/apps/ctr/train/capacity.h"

#include <unordered_set>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/exchange/auc.h"
#include "shardgrad/dist/exchange/block_sums.h"
#include "shardgrad/io/encode/encoder.h"

namespace shardgrad::ctr::detail {
namespace {

double real(Index count) { return static_cast<double>(count); }

// For one example: the values that a tape keeps until its backward pass, and a gradient of the largest with
// the one that is made from it. A reshaped value shares its memory.
double activation_bytes(const std::vector<GraphNode>& graph) {
  double all = 0, largest = 0;
  for (const GraphNode& node : graph) {
    if (!node.name.empty() || node.op == "reshape" || node.shape.rank() == 0 ||
        node.shape[0] != Shape::kUnknown)
      continue;
    const double bytes = real(node.shape.from(1).size() * size_of(node.dtype));
    all += bytes;
    largest = std::max(largest, bytes);
  }
  return all + 2 * largest;
}

// A block's examples and ids, and the values and gradients of its distinct rows. The first block stands for
// all.
double block_bytes(const Features& features, const Source& data, Index block_size) {
  constexpr Index kMostSampled = 4096;
  const RowRange first{0, std::min({block_size, data.size(), kMostSampled})};
  RowBuffer buffer;
  data.read({&first, 1}, buffer);
  const Examples examples = Encoder(features.data, data).encode(buffer.rows);
  if (examples.size == 0) return 0;

  // Each id is held as a key, a number and a place.
  double per_example = real(examples.dense.byte_size());
  double rows = 0;
  for (const FieldGroup& group : features.groups) {
    const TableIds ids = group.ids_of(examples);
    std::unordered_set<Index> distinct(ids.singles.span<Index>().begin(), ids.singles.span<Index>().end());
    distinct.insert(ids.bags.ids.span<Index>().begin(), ids.bags.ids.span<Index>().end());
    per_example += 16 * real(ids.singles.size() + ids.bags.ids.size());
    rows += 2 * real(std::ssize(distinct)) * real(group.table.shape()[1] * size_of(group.table.dtype()));
  }
  constexpr double kBookkeeping = 1024;
  return per_example / real(examples.size) * real(block_size) + rows + kBookkeeping;
}

}  // namespace

void require_memory_for_batch(MemoryBudget& memory, const Network& network, const Source& data,
                              const Batching& batching) {
  const Communicator& world = network.store().communicator();
  const Index blocks = first_block(world.rank() + 1, world.size(), batching.blocks()) -
                       first_block(world.rank(), world.size(), batching.blocks());
  const Index block_size = std::min(batching.block_size, batching.rows);
  world.together([&] {
    memory.add(real(blocks) * block_bytes(network.features(), data, block_size), "its share of a batch",
               advice("; lower `batch_size` or `dim`"));
    memory.add(
        real(std::min<Index>(blocks, thread_count())) * real(block_size) * activation_bytes(network.graph()),
        "the blocks that it computes at once", advice("; lower `block_size`, `threads`, `dim` or `hidden`"));
  });
}

void require_scratch_space(const TrainConfig& config, Index validation_rows, const Communicator& world) {
  const Index rows_a_rank = validation_rows / world.size();
  const Index ranks_here = world.node().size();
  world.together([&] {
    const Task task = *config.columns.task;
    const double row_bytes = 2 * ((task == Task::binary ? sizeof(Scored) : 0) +
                                  (config.data.group_by || task == Task::ranking ? sizeof(RankedRow) : 0));
    if (row_bytes > 0 && rows_a_rank > AucCollector::kRowsInMemory) {
      require_free_space(scratch_folder(),
                         real((rows_a_rank - AucCollector::kRowsInMemory) * ranks_here) * row_bytes,
                         "the scores of a validation", "set TMPDIR");
    }
    // How many rows will go cold is unknown, but none would fit in less.
    constexpr double kLeastColdBytes = 1 << 20;
    if (config.growth.table_memory)
      require_free_space(scratch_folder(), kLeastColdBytes, advice("the cold rows of `table_memory`"),
                         "set TMPDIR");
  });
}

}  // namespace shardgrad::ctr::detail
