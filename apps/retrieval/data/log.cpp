#include "shardgrad/apps/retrieval/data/log.h"

#include <unordered_map>

#include "shardgrad/core/parallel.h"
#include "shardgrad/io/encode/examples.h"
#include "shardgrad/io/feature_key.h"

namespace shardgrad::retrieval {
namespace {

constexpr Index kChunkRows = 4096;
constexpr Index kRowsLookedBack = 128;  // for the taken row before a chunk's first
constexpr Index kChunksAtOnce = 16;     // on each rank

// Each occurrence of a user or item in a row goes to the rank that owns it, as the record
//
//     key, row number, whole time, its fraction, token, features, a list: the item, stamp and weight, or
//     nothing
void put_occurrence(Words& words, const Interaction::Id& id, const Interaction& row,
                    std::optional<std::uint32_t> stamp) {
  words.insert(words.end(), {id.key, row.row, row.time.whole, row.time.fraction});
  put_text(words, id.token);
  put_list(words, id.features);
  const std::array taken{row.item.key, packed(stamp.value_or(0), row.weight)};
  put_list(words, std::span(taken).first(stamp ? 2 : 0));
}

// Groups occurrences by their user or item. They must come in the order of their rows.
class IdGroups {
 public:
  struct Taken {
    Moment time;
    Index item, stamp_and_weight;
  };
  struct Entry {
    Index first_row;
    std::string token;
    Moment latest;
    std::vector<Index> features;
    std::vector<Taken> events;
  };

  void add(const Words& occurrences) {
    for (WordReader reader(occurrences); !reader.done();) {
      const Index key = reader.word(), row = reader.word();
      const Moment time{reader.word(), reader.word()};
      const std::string_view token = reader.text();
      const std::span<const Index> features = reader.list(), taken = reader.list();
      const auto [found, is_new] = entries.try_emplace(key);
      Entry& entry = found->second;
      if (is_new) entry = {row, std::string(token), time};
      if (entry.latest <= time) {
        entry.latest = time;
        entry.features.assign(features.begin(), features.end());
      }
      if (!taken.empty()) entry.events.push_back({time, taken[0], taken[1]});
    }
  }

  std::unordered_map<Index, Entry> entries;
};

std::vector<User> users_in(IdGroups groups) {
  std::vector<User> users;
  users.reserve(groups.entries.size());
  while (!groups.entries.empty()) {
    const auto node = groups.entries.extract(groups.entries.begin());
    IdGroups::Entry& entry = node.mapped();
    std::ranges::stable_sort(entry.events, {}, &IdGroups::Taken::time);
    std::vector<Event> events;
    events.reserve(entry.events.size());
    for (const auto& [time, item, rest] : entry.events)
      events.push_back(
          Event{item, time.seconds(), float_in(rest), static_cast<std::uint32_t>(number_in(rest))});
    users.push_back(
        {node.key(), entry.first_row, std::move(entry.token), std::move(entry.features), std::move(events)});
  }
  std::ranges::sort(users, {}, &User::key);
  return users;
}

std::vector<Item> items_in(IdGroups groups) {
  std::vector<Item> items;
  items.reserve(groups.entries.size());
  for (auto& [key, entry] : groups.entries)
    items.push_back({key, 0, 0, std::move(entry.token), std::move(entry.features), entry.first_row});
  return items;
}

// The occurrences in some rows, by the rank that they go to.
struct Chunk {
  std::vector<Words> of_users, of_items;
  std::vector<BadRow> bad;
  RowsLeftOut left_out;
};

void send(const std::vector<Chunk>& chunks, std::vector<Words> Chunk::* occurrences, IdGroups& groups,
          const Communicator& world) {
  std::vector<Words> outgoing(world.size());
  for (const Chunk& chunk : chunks) {
    for (int rank = 0; rank < world.size(); ++rank)
      std::ranges::copy((chunk.*occurrences)[rank], std::back_inserter(outgoing[rank]));
  }
  for (const Words& incoming : deliver(std::move(outgoing), world)) groups.add(incoming);
}

}  // namespace

Index row_key(Index user, const Event& event) { return cross_key(cross_key(user, event.item), event.stamp); }

Log read_log(const Source& data, const LogReading& reading, const Communicator& world) {
  const LogColumns& columns = reading.columns;
  std::optional<RowParser> parser;
  world.together([&] { parser.emplace(data, columns); });
  const Lanes lanes(reading.lanes, world.size());

  const auto read_chunk = [&](Index first) {
    Chunk chunk{std::vector<Words>(world.size()), std::vector<Words>(world.size())};
    Moment row_before;
    const auto route = [&](const Interaction& row) {
      const bool has_user = !row.user.token.empty(), is_taken = row.weight > 0 && !row.item.token.empty();
      const std::uint32_t stamp = stamp_of(columns.time.empty() ? row_before : row.time);
      if (has_user && is_taken) row_before = {row.user.key, row.item.key};
      if (row.row < first) return;
      if (!has_user && !columns.user.empty()) return void(++chunk.left_out.without_user);
      chunk.left_out.not_taken += row.weight > 0 ? 0 : 1;
      if (!reading.hidden.empty() &&
          std::ranges::binary_search(reading.hidden, row_key(row.user.key, Event{row.item.key, 0, 0, stamp})))
        return;
      if (has_user && (is_taken || columns.names_users))
        put_occurrence(chunk.of_users[lanes.rank_of(row.user.key)], row.user, row,
                       is_taken ? std::optional(stamp) : std::nullopt);
      if (reading.lists_items && is_taken)
        put_occurrence(chunk.of_items[owner_of(row.item.key, world.size())], row.item, row, std::nullopt);
    };
    if (first >= data.size()) return chunk;
    const Index earlier_rows = columns.time.empty() ? std::min(first, kRowsLookedBack) : 0;
    scan_rows(data, {first - earlier_rows, std::min(first + kChunkRows, data.size())},
              [&](std::span<const Row> rows) {
                std::ranges::move(parser->parse(rows, route), std::back_inserter(chunk.bad));
                return true;
              });
    std::erase_if(chunk.bad, [&](const BadRow& bad) { return bad.row.number < first; });
    return chunk;
  };

  // In each round the ranks take consecutive rows, so occurrences arrive in the order of the rows.
  IdGroups users, items;
  BadRowCount bad_rows{.allowed = reading.allowed_bad_rows, .warns = reading.hidden.empty()};
  Index without_user = 0, not_taken = 0;
  constexpr Index kRankRows = kChunksAtOnce * kChunkRows;
  for (Index round = 0; round < data.size(); round += world.size() * kRankRows) {
    std::vector<Chunk> chunks(kChunksAtOnce);
    world.together([&] {
      check_stop();
      parallel_for(kChunksAtOnce, [&](Index i) {
        chunks[i] = read_chunk(round + world.rank() * kRankRows + i * kChunkRows);
      });
    });
    std::vector<BadRow> bad;
    for (Chunk& chunk : chunks) {
      std::ranges::move(chunk.bad, std::back_inserter(bad));
      without_user += chunk.left_out.without_user;
      not_taken += chunk.left_out.not_taken;
    }
    bad_rows.add(bad, data, world);
    send(chunks, &Chunk::of_users, users, world);
    send(chunks, &Chunk::of_items, items, world);
  }
  world.together([&] { data.confirm_reads(); });
  return {users_in(std::move(users)),
          items_in(std::move(items)),
          {bad_rows.seen, world.sum(without_user), world.sum(not_taken)}};
}

}  // namespace shardgrad::retrieval
