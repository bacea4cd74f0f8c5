#include "shardgrad/apps/retrieval/data/log.h"

#include <unordered_map>

#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/exchange/block_sums.h"
#include "shardgrad/io/encode/examples.h"
#include "shardgrad/io/feature_key.h"

namespace shardgrad::retrieval {
namespace {

constexpr Index kChunkRows = 4096;
constexpr Index kChunksAtOnce = 16;  // on each rank

// Each occurrence of a user or item in a row goes to the rank that owns it, as the record
//
//     key, row number, whole time, its fraction, token, features, the user's item as a list of one or none
void put_occurrence(Words& words, Index key, const Interaction& row, std::string_view token,
                    std::span<const Index> features, std::span<const Index> item) {
  words.insert(words.end(), {key, row.row, row.time.whole, row.time.fraction});
  put_text(words, token);
  put_list(words, features);
  put_list(words, item);
}

// Groups occurrences by their user or item. They must come in the order of their rows.
class IdGroups {
 public:
  struct Event {
    Moment time;
    Index item;
  };
  struct Entry {
    Index first_row;
    std::string token;
    Moment latest;
    std::vector<Index> features;
    Index count = 0;
    std::vector<Event> events;
  };

  void add(const Words& occurrences) {
    for (WordReader reader(occurrences); !reader.done();) {
      const Index key = reader.word(), row = reader.word();
      const Moment time{reader.word(), reader.word()};
      const std::string_view token = reader.text();
      const std::span<const Index> features = reader.list();
      const auto [found, is_new] = entries.try_emplace(key);
      Entry& entry = found->second;
      if (is_new) entry = {row, std::string(token), time};
      if (entry.latest <= time) {
        entry.latest = time;
        entry.features.assign(features.begin(), features.end());
      }
      ++entry.count;
      for (const Index item : reader.list()) entry.events.push_back({time, item});
    }
  }

  // Such a word is more likely a gap that a program has filled in than someone's name.
  void warn_of_missing_words(const char* field, const std::string& column, const Communicator& world) const {
    for (const char* word : {"NULL", "null", "NaN", "nan", "None", "NA", "\\N"}) {
      const auto found = entries.find(feature_key(field, word));
      if (const Index rows = world.sum(found == entries.end() ? 0 : found->second.count); rows > 0)
        warn(fmt::format("column {} has {} in {} rows, which is taken for an id like any other",
                         quote(column), quote(word), rows));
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
    std::ranges::stable_sort(entry.events, {}, &IdGroups::Event::time);
    std::vector<Index> items(entry.events.size());
    std::ranges::transform(entry.events, items.begin(), &IdGroups::Event::item);
    users.push_back(
        {node.key(), entry.first_row, std::move(entry.token), std::move(entry.features), std::move(items)});
  }
  std::ranges::sort(users, {}, &User::key);
  return users;
}

std::vector<Item> items_in(IdGroups groups) {
  std::vector<Item> items;
  items.reserve(groups.entries.size());
  for (auto& [key, entry] : groups.entries)
    items.push_back(
        {key, entry.count, 0, std::move(entry.token), std::move(entry.features), entry.first_row});
  return items;
}

// The occurrences in some rows, by the rank that they go to.
struct Chunk {
  std::vector<Words> of_users, of_items;
  std::vector<BadRow> bad;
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

Log read_log(const Source& data, const LogReading& reading, const Communicator& world) {
  std::optional<RowParser> parser;
  world.together([&] { parser.emplace(data, reading.columns); });
  std::vector<int> rank_of_lane;
  for (int rank = 0; rank < world.size(); ++rank)
    rank_of_lane.resize(blocks_of(rank, world.size(), reading.lanes).end, rank);

  const auto read_chunk = [&](Index first) {
    Chunk chunk{std::vector<Words>(world.size()), std::vector<Words>(world.size())};
    const auto route = [&](const Interaction& row) {
      const Index user = feature_key("user", row.user), item = feature_key("item", row.item);
      if (!row.user.empty())
        put_occurrence(chunk.of_users[rank_of_lane[owner_of(user, reading.lanes)]], user, row, row.user,
                       row.user_features, std::span(&item, row.item.empty() ? 0 : 1));
      if (reading.lists_items)
        put_occurrence(chunk.of_items[owner_of(item, world.size())], item, row, row.item, row.item_features,
                       {});
    };
    scan_rows(data, {std::min(first, data.size()), std::min(first + kChunkRows, data.size())},
              [&](std::span<const Row> rows) {
                std::ranges::move(parser->parse(rows, route), std::back_inserter(chunk.bad));
                return true;
              });
    return chunk;
  };

  // In each round the ranks take consecutive rows, so occurrences arrive in the order of the rows.
  IdGroups users, items;
  BadRowCount bad_rows{.allowed = reading.allowed_bad_rows};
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
    for (Chunk& chunk : chunks) std::ranges::move(chunk.bad, std::back_inserter(bad));
    bad_rows.add(bad, data, world);
    send(chunks, &Chunk::of_users, users, world);
    send(chunks, &Chunk::of_items, items, world);
  }
  world.together([&] { data.confirm_reads(); });
  users.warn_of_missing_words("user", reading.columns.user, world);
  items.warn_of_missing_words("item", reading.columns.item, world);
  return {users_in(std::move(users)), items_in(std::move(items)), bad_rows.seen};
}

void hold_out(std::vector<User>& users, bool has_times) {
  for (User& user : users) {
    if (has_times) {
      user.held_out = user.items.size() > 1 ? 1 : 0;
      continue;
    }
    // All rows of one pair go the same way, or a held-out item would also be a seen one.
    constexpr Index kOneIn = 10;
    const auto is_kept = [&](Index item) { return owner_of(cross_key(user.key, item), kOneIn) != 0; };
    const Index chosen = std::ssize(std::ranges::stable_partition(user.items, is_kept));
    user.held_out = chosen < std::ssize(user.items) ? chosen : 0;
  }
}

}  // namespace shardgrad::retrieval
