#include "shardgrad/apps/retrieval/data/history.h"

#include <fmt/format.h>

#include "shardgrad/apps/retrieval/data/stored_records.h"
#include "shardgrad/core/log.h"
#include "shardgrad/dist/exchange/block_sums.h"

namespace shardgrad::retrieval {

Words User::items() const {
  Words keys(events.size());
  std::ranges::transform(events, keys.begin(), &Event::item);
  sort_distinct(keys);
  return keys;
}

const User* find_user(const std::vector<User>& users, Index key) {
  const auto found = std::ranges::lower_bound(users, key, {}, &User::key);
  return found != users.end() && found->key == key ? &*found : nullptr;
}

void add_earlier(User& user, const User& known, bool by_stamp) {
  if (user.features.empty()) user.features = known.features;
  const auto identity = [&](const Event& event) { return std::pair(event.item, by_stamp ? event.stamp : 0); };
  // Each known event stands for one row, so a row that the log has twice and the model once is new once.
  std::multimap<std::pair<Index, int>, std::size_t> unmatched;
  for (std::size_t i = 0; i < user.events.size(); ++i) unmatched.emplace(identity(user.events[i]), i);
  std::vector<Event> all = known.events;
  for (Event& event : all) {
    const auto [twin, end] = unmatched.equal_range(identity(event));
    event.found = twin == end ? Found::in_model : Found::in_both;
    if (twin == end) continue;
    user.events[twin->second].found = Found::in_both;
    unmatched.erase(twin);
  }
  std::ranges::copy_if(user.events, std::back_inserter(all), &Event::is_new);
  user.events = std::move(all);
}

void warn_of_known_rows(const std::vector<User>& users, const std::vector<User>& trained,
                        const Communicator& world) {
  Index all = 0, known = 0;
  for (User user : users) {
    all += std::ssize(user.events);
    if (const User* earlier = find_user(trained, user.key)) add_earlier(user, *earlier, true);
    known +=
        std::ranges::count_if(user.events, [](const Event& event) { return event.found == Found::in_both; });
  }
  if (known = world.sum(known); 10 * known > world.sum(all))
    warn(fmt::format(
        "a model was trained on {} of the rows that are to judge it, so its figures are too high", known));
}

Lanes::Lanes(Index count, int ranks) {
  for (int rank = 0; rank < ranks; ++rank) ranks_.resize(blocks_of(rank, ranks, count).end, rank);
}

void store_histories(const std::vector<User>& users, const VariableStore& store) {
  store_records(store / "histories", std::ssize(users), [&](Index i, Words& words) {
    words.push_back(users[i].key);
    put_list(words, users[i].features);
    for (const Event& event : users[i].events) {
      const Index marks = Index{event.stamp} * 4 + static_cast<Index>(event.found);
      words.insert(words.end(), {event.item, std::bit_cast<Index>(event.time), packed(marks, event.weight)});
    }
  });
}

bool has_histories(const Checkpoint& checkpoint) {
  return std::ranges::count(checkpoint.variables(), "histories/starts", &SavedVariable::name) > 0;
}

std::optional<std::vector<User>> load_histories(const Checkpoint& checkpoint, const Lanes& lanes,
                                                const Communicator& world) {
  if (!has_histories(checkpoint)) return std::nullopt;
  std::vector<User> users;
  load_records(checkpoint, "histories", world, std::bind_front(&Lanes::rank_of, &lanes),
               [&](WordReader record) {
                 User& user = users.emplace_back(User{record.word()});
                 std::ranges::copy(record.list(), std::back_inserter(user.features));
                 user.events.reserve(record.size() / 3);
                 while (!record.done()) {
                   const Index item = record.word(), time = record.word(), rest = record.word();
                   user.events.push_back(Event{item, std::bit_cast<double>(time), float_in(rest),
                                               static_cast<std::uint32_t>(number_in(rest) / 4),
                                               static_cast<Found>(number_in(rest) % 4)});
                 }
               });
  std::ranges::sort(users, {}, &User::key);
  return users;
}

}  // namespace shardgrad::retrieval
