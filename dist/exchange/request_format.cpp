#include "shardgrad/dist/exchange/request_format.h"

namespace shardgrad::detail {

void Outbox::clear(int peers) {
  messages.resize(peers);
  for (std::vector<Index>& message : messages) message.clear();
}

void Outbox::lay_out(std::span<Table* const> tables, int lanes, std::span<const Subtree> subtrees,
                     const Length& length) {
  lanes_ = lanes;
  runs_ = std::ssize(subtrees) * lanes;
  sections_.resize(tables.size() * messages.size());
  peer_starts.assign(tables.size(), {0});
  places.resize(tables.size());
  for (std::size_t peer = 0; peer < messages.size(); ++peer) {
    // It is not emptied first, since growing it would then clear every entry.
    std::vector<Index>& message = messages[peer];
    Index size = 1 + std::ssize(subtrees);
    for (std::size_t t = 0; t < tables.size(); ++t) {
      const Section section = sections_[t * messages.size() + peer] = {size, tables[t]->counts_occurrences()};
      message.resize(std::max(std::ssize(message), size + runs_ + 1));
      Index ids = 0;
      for (std::size_t subtree = 0; subtree < subtrees.size(); ++subtree) {
        for (int lane = 0; lane < lanes; ++lane)
          message[size++] =
              std::exchange(ids, ids + length(t, subtree, static_cast<Index>(peer) * lanes + lane));
      }
      message[size++] = ids;
      size += section.is_counted ? 2 * ids : ids;
      places[t] = peer_starts[t].emplace_back(peer_starts[t].back() + ids);
    }
    message.resize(size);
    message[0] = std::ssize(subtrees);
    std::ranges::transform(subtrees, message.begin() + 1, &Subtree::begin);
  }
}

Outbox::Run Outbox::run(std::size_t table, std::size_t subtree, Index destination) {
  const Index peer = destination / lanes_;
  const Section& section = sections_[table * messages.size() + peer];
  Index* starts = &messages[peer][section.offset];
  const Index start = starts[subtree * lanes_ + destination % lanes_];
  Index* ids = starts + runs_ + 1 + start;
  return {static_cast<std::uint32_t>(peer_starts[table][peer] + start), ids,
          section.is_counted ? ids + starts[runs_] : nullptr};
}

IdRun TableRequest::run(std::size_t subtree, int lane) const {
  const Index start = starts[subtree * lanes + lane], length = starts[subtree * lanes + lane + 1] - start;
  return {first_blocks[subtree], ids.subspan(start, length),
          occurrences.empty() ? occurrences : occurrences.subspan(start, length), place + start};
}

std::vector<TableRequest> read_request(std::span<const Index> message, std::span<Table* const> tables,
                                       int lanes) {
  const auto take = [&message](Index count) {
    return std::exchange(message, message.subspan(count)).first(count);
  };
  const std::span<const Index> first_blocks = take(take(1).front());
  std::vector<TableRequest> requests;
  for (const Table* table : tables) {
    const std::span<const Index> starts = take(std::ssize(first_blocks) * lanes + 1);
    requests.push_back({first_blocks, starts, take(starts.back()),
                        take(table->counts_occurrences() ? starts.back() : 0), lanes});
  }
  return requests;
}

}  // namespace shardgrad::detail
