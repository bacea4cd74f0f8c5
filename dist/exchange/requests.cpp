#include "shardgrad/dist/exchange/requests.h"

#include <utility>

#include "shardgrad/core/error.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/core/rows/deduplicator.h"

namespace shardgrad::detail {
namespace {

using Blocks = std::span<BlockRequest* const>;

// Rows of a number or two cost less to send again than to find twice, once here and once at their owner.
bool has_wide_rows(const Table* table) { return table->width() * size_of(table->about.dtype) > 8; }

// One thread routes a subtree, so the largest are halved until all threads have work.
std::vector<Subtree> split_for_threads(std::vector<Subtree> subtrees, Index most_blocks_kept_whole) {
  const auto size = [](const Subtree& subtree) { return subtree.end - subtree.begin; };
  while (!subtrees.empty() && std::ssize(subtrees) < thread_count()) {
    const auto largest = std::ranges::max_element(subtrees, {}, size);
    if (size(*largest) <= most_blocks_kept_whole) break;
    const Subtree whole = std::exchange(*largest, largest->right());
    subtrees.insert(largest, whole.left());
  }
  return subtrees;
}

// Leaves the ids in order of appearance, and their numbers in the blocks' `value_places`.
void deduplicate(const Table& table, Blocks blocks, SubtreeRequest& request) {
  thread_local Deduplicator distinct;
  Index total = 0;
  for (BlockRequest* block : blocks) {
    Index count = 0;
    for (const Tensor& ids : block->declared) count += ids.size();
    block->value_places.resize(count);
    total += count;
  }
  distinct.reset(total);
  request.seen_after.clear();
  for (BlockRequest* block : blocks) {
    std::uint32_t* numbers = block->value_places.data();
    for (const Tensor& ids : block->declared) {
      distinct.add(ids.span<Index>(), numbers);
      numbers += ids.size();
    }
    request.seen_after.push_back(distinct.size());
  }
  request.ids.assign(distinct.keys().begin(), distinct.keys().end());

  request.destinations.resize(request.ids.size());
  table.route(request.ids, request.destinations.data());
  const Context& context = *table.about.context;
  const auto stripes = static_cast<std::uint32_t>(context.stripes),
             per_node = static_cast<std::uint32_t>(context.hops.near.size());
  request.run_lengths.assign(Index{context.hops.ranks()} * stripes, 0);
  if (context.hops.has_relays() && per_node > 1) {
    // From the order of the owners to that of their relays.
    for (std::uint32_t& destination : request.destinations) {
      const std::uint32_t owner = destination / stripes;
      destination =
          (owner % per_node * context.hops.far.size() + owner / per_node) * stripes + destination % stripes;
    }
  }
  for (const std::uint32_t destination : request.destinations) ++request.run_lengths[destination];
}

// Writes the ids into their runs. Returns the place of each number, valid until the next call on this thread.
const std::uint32_t* write_runs(const Table& table, Blocks blocks, const SubtreeRequest& request,
                                std::span<const Outbox::Run> runs) {
  thread_local std::vector<std::uint32_t> scratch;
  std::vector<Index> counts(table.counts_occurrences() ? request.ids.size() : 0);
  for (std::size_t b = 0; b < blocks.size() && !counts.empty(); ++b) {
    for (const std::uint32_t number : blocks[b]->value_places) ++counts[number];
  }
  std::uint32_t* places = at_least(scratch, request.ids.size());
  const Index* ids = request.ids.data();
  std::vector<std::uint32_t> next(runs.size());
  for (std::uint32_t b = 0, number = 0; b < blocks.size(); ++b) {
    const std::vector<std::uint32_t> before = next;
    for (const std::uint32_t end = request.seen_after[b]; number < end; ++number) {
      const std::uint32_t destination = request.destinations[number], position = next[destination]++;
      runs[destination].ids[position] = ids[number];
      if (!counts.empty()) runs[destination].occurrences[position] = counts[number];
      places[number] = runs[destination].place + position;
    }
    blocks[b]->own_gradients.clear();
    for (std::size_t d = 0; d < runs.size(); ++d) {
      if (next[d] > before[d])
        blocks[b]->own_gradients.push_back({runs[d].place + before[d], next[d] - before[d]});
    }
  }
  return places;
}

// `condition ? a : b` without a branch, for a condition of 0 or 1 that cannot be predicted.
std::uint32_t select(std::uint32_t condition, std::uint32_t a, std::uint32_t b) {
  return b ^ ((a ^ b) & (0U - condition));
}

// Blocks write their gradients at the same time, so no two may share a place. The first block that has an id
// writes to the id's own place. Each later one gets a spare place, which is added to the one before it:
//
//     block   ids     places    neighbours
//     0       a b     0 1
//     1       b c     3 2       b: 1 and 3       (the spare places start at 3)
//     2       a b     4 5       a: 0 and 4, b: 3 and 5
void place_gradients(Subtree subtree, Blocks blocks, const std::uint32_t* places, SubtreeRequest& request) {
  thread_local std::vector<GradientPlace> latest_scratch;
  thread_local std::vector<Neighbours> neighbour_scratch;
  GradientPlace* latest = at_least(latest_scratch, request.ids.size());  // by number
  std::uint32_t spares = 0, seen = 0;
  const std::uint32_t first_spare = request.spare_place;
  for (std::size_t b = 0; b < blocks.size(); ++b) {
    const auto block = static_cast<std::uint32_t>(subtree.begin + b);
    for (; seen < request.seen_after[b]; ++seen) latest[seen] = {places[seen], block};
    BlockRequest& own = *blocks[b];
    own.gradient_places.resize(b == 0 ? 0 : own.value_places.size());
    Neighbours* neighbours = at_least(neighbour_scratch, spares + own.gradient_places.size() + 1);
    const std::uint32_t* numbers = own.value_places.data();
    const std::uint32_t spares_before = spares;
    for (std::uint32_t& place : own.gradient_places) {
      GradientPlace& entry = latest[*numbers++];
      const GradientPlace earlier = entry;
      const auto needs_spare = static_cast<std::uint32_t>(earlier.block != block);
      place = select(needs_spare, first_spare + spares, earlier.place);
      entry = {place, block};
      // The next id overwrites this pair unless it is counted.
      neighbours[spares] = {earlier, {place, block}};
      spares += needs_spare;
    }
    own.own_gradients.push_back({first_spare + spares_before, spares - spares_before});
  }
  request.reductions.follow_tree({neighbour_scratch.data(), spares}, first_spare + spares);
}

}  // namespace

void Requests::begin(const Context& context, std::vector<Table*> tables, Index all_blocks) {
  // Between ranks, a subtree of a few blocks saves more bytes than its thread costs time.
  constexpr Index kBlocksWorthMerging = 4;
  const int peers = context.hops.near.size();
  tables_ = std::move(tables);
  lanes_ = context.hops.far.size() * context.stripes;
  adds_by_tree_ = std::ranges::any_of(tables_, has_wide_rows);
  all_blocks_ = all_blocks;
  mine_ = blocks_of(context.communicator.rank(), context.communicator.size(), all_blocks);
  subtrees_ = split_for_threads(subtrees_over(mine_), peers == 1 ? 1 : 2 * kBlocksWorthMerging - 1);
  blocks_.resize(blocks() * tables_.size());
  parallel_for_small(std::ssize(blocks_), [&](Index i) { blocks_[i].declared.clear(); });
  outbox_.messages.resize(peers);
  if (tables_.empty()) outbox_.clear(peers);
}

std::vector<Subtree> Requests::subtrees_over(Subtree blocks) const {
  if (adds_by_tree_) return largest_subtrees(blocks, all_blocks_);
  std::vector<Subtree> leaves;
  for (Index block = blocks.begin; block < blocks.end; ++block) leaves.push_back({block, block + 1});
  return leaves;
}

std::size_t Requests::number_of(const Table& table) const {
  const auto found = std::ranges::find(tables_, &table);
  if (found == tables_.end()) fail("variable '{}' is not in the store that is being run", table.about.name);
  return found - tables_.begin();
}

void Requests::declare(Index block, const Table& table, const Tensor& ids) {
  at(block, number_of(table)).declared.push_back(ids);
}

std::vector<BlockRequest*> Requests::blocks_in(std::size_t subtree, std::size_t table) {
  std::vector<BlockRequest*> found;
  for (Index block = subtrees_[subtree].begin; block < subtrees_[subtree].end; ++block)
    found.push_back(&at(block - mine_.begin, table));
  return found;
}

void Requests::route(Gradients gradients) {
  const Index tables = std::ssize(tables_), tasks = tables * std::ssize(subtrees_);
  by_table_.resize(tables);
  for (std::vector<SubtreeRequest>& requests : by_table_) requests.resize(subtrees_.size());
  parallel_for(tasks, [&](Index i) {
    deduplicate(*tables_[i % tables], blocks_in(i / tables, i % tables), by_table_[i % tables][i / tables]);
  });
  outbox_.lay_out(tables_, lanes_, subtrees_, [&](std::size_t table, std::size_t subtree, Index destination) {
    return by_table_[table][subtree].run_lengths[destination];
  });
  for (Index table = 0; table < tables; ++table) add_spare_places(table);
  parallel_for(tasks, [&](Index i) {
    const Index table = i % tables, subtree = i / tables;
    const std::vector<BlockRequest*> blocks = blocks_in(subtree, table);
    SubtreeRequest& request = by_table_[table][subtree];
    std::vector<Outbox::Run> runs(request.run_lengths.size());
    for (Index d = 0; d < std::ssize(runs); ++d) runs[d] = outbox_.run(table, subtree, d);
    const std::uint32_t* places = write_runs(*tables_[table], blocks, request, runs);
    if (blocks.size() > 1 && gradients == Gradients::wanted) {
      place_gradients(subtrees_[subtree], blocks, places, request);
    } else {
      for (BlockRequest* block : blocks) block->gradient_places.clear();
      request.reductions = {};
    }
    for (BlockRequest* block : blocks) {
      for (std::uint32_t& number : block->value_places) number = places[number];
    }
  });
}

// Room for the most that there can be. What stays unused is never touched.
void Requests::add_spare_places(std::size_t table) {
  Index& place = outbox_.places[table];
  for (std::size_t s = 0; s < subtrees_.size(); ++s) {
    SubtreeRequest& request = by_table_[table][s];
    request.spare_place = static_cast<std::uint32_t>(place);
    const std::vector<BlockRequest*> blocks = blocks_in(s, table);
    for (std::size_t b = 1; b < blocks.size(); ++b)
      place += std::ssize(blocks[b]->value_places) - (request.seen_after[b] - request.seen_after[b - 1]);
  }
}

}  // namespace shardgrad::detail
