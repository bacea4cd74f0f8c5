#include "shardgrad/dist/exchange/requests.h"

#include <numeric>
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

std::vector<Subtree> each_block(Subtree blocks) {
  std::vector<Subtree> leaves;
  for (Index block = blocks.begin; block < blocks.end; ++block) leaves.push_back({block, block + 1});
  return leaves;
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
  request.run_starts.assign(Index{table.communicator().size()} * table.about.context->stripes + 1, 0);
  for (const std::uint32_t destination : request.destinations) ++request.run_starts[destination + 1];
  std::partial_sum(request.run_starts.begin(), request.run_starts.end(), request.run_starts.begin());
}

// Sorts the ids by destination. Returns the place of each number, valid until the next call on this thread.
const std::uint32_t* sort_ids(const Table& table, Blocks blocks, SubtreeRequest& request) {
  thread_local std::vector<Index> unsorted;
  thread_local std::vector<std::uint32_t> scratch;
  std::swap(unsorted, request.ids);
  request.ids.resize(unsorted.size());
  std::vector<Index> counts(table.counts_occurrences() ? unsorted.size() : 0);
  for (std::size_t b = 0; b < blocks.size() && !counts.empty(); ++b) {
    for (const std::uint32_t number : blocks[b]->value_places) ++counts[number];
  }
  request.occurrences.resize(counts.size());

  std::uint32_t* places = at_least(scratch, unsorted.size());
  const Index* ids = unsorted.data();
  Index* sorted = request.ids.data();
  std::vector<std::uint32_t> next = request.run_starts;
  const auto place_at = [&](std::size_t destination, std::uint32_t position) {
    return request.run_places[destination] + (position - request.run_starts[destination]);
  };
  for (std::uint32_t b = 0, number = 0; b < blocks.size(); ++b) {
    const std::vector<std::uint32_t> before = next;
    for (const std::uint32_t end = request.seen_after[b]; number < end; ++number) {
      const std::uint32_t destination = request.destinations[number], position = next[destination]++;
      sorted[position] = ids[number];
      if (!counts.empty()) request.occurrences[position] = counts[number];
      places[number] = place_at(destination, position);
    }
    blocks[b]->own_gradients.clear();
    for (std::size_t d = 0; d < request.run_places.size(); ++d) {
      if (next[d] > before[d])
        blocks[b]->own_gradients.push_back({place_at(d, before[d]), next[d] - before[d]});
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

void Requests::begin(const Communicator& communicator, std::vector<Table*> tables, Index all_blocks) {
  // Between ranks, a subtree of a few blocks saves more bytes than its thread costs time.
  constexpr Index kBlocksWorthMerging = 4;
  tables_ = std::move(tables);
  ranks_ = communicator.size();
  stripes_ = tables_.empty() ? 1 : tables_.front()->about.context->stripes;
  adds_by_tree_ = std::ranges::any_of(tables_, has_wide_rows);
  mine_ = blocks_of(communicator.rank(), ranks_, all_blocks);
  subtrees_ = adds_by_tree_ ? split_for_threads(largest_subtrees(mine_, all_blocks),
                                                ranks_ == 1 ? 1 : 2 * kBlocksWorthMerging - 1)
                            : each_block(mine_);
  blocks_.resize(blocks() * tables_.size());
  for (BlockRequest& request : blocks_) request.declared.clear();
  messages_.resize(ranks_);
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
  const Index tables = std::ssize(tables_);
  layouts_.resize(tables);
  for (TableLayout& layout : layouts_) layout.subtrees.resize(subtrees_.size());
  const auto for_each_subtree = [&](const auto& work) {
    parallel_for(tables * std::ssize(subtrees_), [&](Index i) {
      const Index table = i % tables, subtree = i / tables;
      work(*tables_[table], subtrees_[subtree], blocks_in(subtree, table), layouts_[table].subtrees[subtree]);
    });
  };
  for_each_subtree([](const Table& table, Subtree /*subtree*/, Blocks blocks, SubtreeRequest& request) {
    deduplicate(table, blocks, request);
  });
  for (Index table = 0; table < tables; ++table) lay_out(table);
  for_each_subtree([gradients](const Table& table, Subtree subtree, Blocks blocks, SubtreeRequest& request) {
    const std::uint32_t* places = sort_ids(table, blocks, request);
    if (blocks.size() > 1 && gradients == Gradients::wanted) {
      place_gradients(subtree, blocks, places, request);
    } else {
      for (BlockRequest* block : blocks) block->gradient_places.clear();
      request.reductions = {};
    }
    for (BlockRequest* block : blocks) {
      for (std::uint32_t& number : block->value_places) number = places[number];
    }
  });
  parallel_for(ranks_, [&](Index owner) { write_message(owner); });
}

// Runs lie in the order of the messages: by owner, then subtree, then stripe.
void Requests::lay_out(std::size_t table) {
  TableLayout& layout = layouts_[table];
  for (SubtreeRequest& request : layout.subtrees) request.run_places.clear();
  Index place = 0;
  layout.owner_starts.assign(1, 0);
  for (int owner = 0; owner < ranks_; ++owner) {
    for (SubtreeRequest& request : layout.subtrees) {
      for (int destination = owner * stripes_; destination < (owner + 1) * stripes_; ++destination) {
        request.run_places.push_back(static_cast<std::uint32_t>(place));
        place += request.run_starts[destination + 1] - request.run_starts[destination];
      }
    }
    layout.owner_starts.push_back(place);
  }
  for (std::size_t s = 0; s < subtrees_.size(); ++s) {
    SubtreeRequest& request = layout.subtrees[s];
    request.spare_place = static_cast<std::uint32_t>(place);
    // Room for the most that there can be. What stays unused is never touched.
    const std::vector<BlockRequest*> blocks = blocks_in(s, table);
    for (std::size_t b = 1; b < blocks.size(); ++b)
      place += std::ssize(blocks[b]->value_places) - (request.seen_after[b] - request.seen_after[b - 1]);
  }
  layout.places = place;
}

void Requests::write_message(Index owner) {
  std::vector<IdRun> runs;
  for (const TableLayout& layout : layouts_) {
    for (const SubtreeRequest& request : layout.subtrees) {
      for (Index destination = owner * stripes_; destination < (owner + 1) * stripes_; ++destination) {
        const std::size_t start = request.run_starts[destination],
                          length = request.run_starts[destination + 1] - start;
        IdRun& run = runs.emplace_back(IdRun{.ids = std::span(request.ids).subspan(start, length)});
        if (!request.occurrences.empty())
          run.occurrences = std::span(request.occurrences).subspan(start, length);
      }
    }
  }
  write_request(subtrees_, runs, messages_[owner]);
}

}  // namespace shardgrad::detail
