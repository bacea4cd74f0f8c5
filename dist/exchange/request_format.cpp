#include "shardgrad/dist/exchange/request_format.h"

#include <numeric>

#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

void RequestWriter::write(const Requests& requests) {
  const Context& context = *requests.tables().front()->about.context;
  const std::size_t tables = requests.tables().size();
  ranks_ = context.communicator.size();
  stripes_ = context.stripes;
  sections_.resize(tables);
  messages_.resize(ranks_);

  for (std::size_t table = 0; table < tables; ++table) place_runs(requests, table);
  for (int owner = 0; owner < ranks_; ++owner) write_lengths(requests, owner);
  parallel_for(requests.blocks(), [&](Index block) {
    for (std::size_t table = 0; table < tables; ++table) write_ids(requests, block, table);
  });
}

void RequestWriter::place_runs(const Requests& requests, std::size_t table) {
  Section& section = sections_[table];
  section.blocks.resize(requests.blocks());
  for (Placement& placement : section.blocks) placement.run_starts.resize(Index{ranks_} * stripes_);
  section.owner_starts.clear();
  section.id_offsets.resize(ranks_);

  Index place = 0;
  for (int owner = 0; owner < ranks_; ++owner) {
    section.owner_starts.push_back(place);
    for (Index block = 0; block < requests.blocks(); ++block) {
      for (int destination = owner * stripes_; destination < (owner + 1) * stripes_; ++destination) {
        section.blocks[block].run_starts[destination] = static_cast<std::uint32_t>(place);
        place += requests.of(block, table).counts[destination];
      }
    }
  }
  section.owner_starts.push_back(place);
}

// Also makes room for the ids.
void RequestWriter::write_lengths(const Requests& requests, int owner) {
  Index size = 1 + std::ssize(sections_) * requests.blocks() * stripes_;
  for (std::size_t table = 0; table < sections_.size(); ++table) {
    Section& section = sections_[table];
    section.id_offsets[owner] = size;
    const Index ids = section.owner_starts[owner + 1] - section.owner_starts[owner];
    size += requests.tables()[table]->counts_occurrences() ? 2 * ids : ids;
  }
  std::vector<Index>& message = messages_[owner];
  message.resize(size);

  message.front() = requests.blocks();
  auto lengths = message.begin() + 1;
  for (std::size_t table = 0; table < sections_.size(); ++table) {
    for (Index block = 0; block < requests.blocks(); ++block) {
      const auto counts = requests.of(block, table).counts.begin() + Index{owner} * stripes_;
      lengths = std::copy_n(counts, stripes_, lengths);
    }
  }
}

void RequestWriter::write_ids(const Requests& requests, Index block, std::size_t table) {
  const BlockRequest& request = requests.of(block, table);
  Section& section = sections_[table];
  Placement& placement = section.blocks[block];

  // Where the next id of a run goes.
  struct Cursor {
    Index* id;
    Index to_occurrences;  // from an id to its count
    std::uint32_t place;
  };
  std::vector<Cursor> cursors;
  cursors.reserve(placement.run_starts.size());
  for (const std::uint32_t place : placement.run_starts) {
    const std::size_t owner = cursors.size() / stripes_;
    const Index first_place = section.owner_starts[owner];
    Index* first_id = messages_[owner].data() + section.id_offsets[owner];
    cursors.push_back({.id = first_id + (place - first_place),
                       .to_occurrences = section.owner_starts[owner + 1] - first_place,
                       .place = place});
  }

  std::vector<std::uint32_t> occurrences;
  if (requests.tables()[table]->counts_occurrences()) {
    occurrences.resize(request.distinct.size());
    for (const std::uint32_t number : request.numbers) ++occurrences[number];
  }

  placement.of_distinct.resize(request.distinct.size());
  for (std::size_t i = 0; i < request.distinct.size(); ++i) {
    Cursor& cursor = cursors[request.destinations[i]];
    *cursor.id = request.distinct[i];
    if (!occurrences.empty()) cursor.id[cursor.to_occurrences] = occurrences[i];
    placement.of_distinct[i] = cursor.place;
    ++cursor.id;
    ++cursor.place;
  }
  placement.of_declared.resize(request.numbers.size());
  std::ranges::transform(
      request.numbers, placement.of_declared.begin(),
      [places = placement.of_distinct.data()](std::uint32_t number) { return places[number]; });
}

void read_request(std::span<const Index> message, std::span<Table* const> tables,
                  const std::function<void(const ReceivedRun&)>& visit) {
  const auto take = [](std::span<const Index>& entries, Index count) {
    const std::span<const Index> taken = entries.first(count);
    entries = entries.subspan(count);
    return taken;
  };
  const int stripes = tables.front()->about.context->stripes;
  const Index runs = take(message, 1).front() * stripes;
  std::span<const Index> all_lengths = take(message, runs * std::ssize(tables));

  for (std::size_t table = 0; table < tables.size(); ++table) {
    const std::span<const Index> lengths = take(all_lengths, runs);
    const Index total = std::accumulate(lengths.begin(), lengths.end(), Index{0});
    const bool counted = tables[table]->counts_occurrences();
    std::span<const Index> ids = take(message, total);
    std::span<const Index> occurrences = take(message, counted ? total : 0);
    for (Index run = 0; run < runs; ++run) {
      visit({.table = table,
             .stripe = static_cast<int>(run % stripes),
             .ids = take(ids, lengths[run]),
             .occurrences = take(occurrences, counted ? lengths[run] : 0)});
    }
  }
}

}  // namespace shardgrad::detail
