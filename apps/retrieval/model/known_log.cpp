#include "shardgrad/apps/retrieval/model/known_log.h"

#include "shardgrad/apps/retrieval/data/stored_records.h"
#include "shardgrad/core/base/exact_sum.h"

namespace shardgrad::retrieval {

std::vector<float> KnownLog::faded_counts(const Recipe& recipe, std::optional<double> half_life) const {
  // Ranks add integers. The oldest row still counts as one, so that the counts order stale items.
  constexpr double kUnits = 0x1p24;
  const Words sums = items.tally(users, [&](const Event& event) {
    return std::max<Index>(1, std::llround(event.weight / recipe.mean_weight *
                                           fading(recipe.now - event.time, half_life) * kUnits));
  });
  std::vector<float> counts;
  for (const Item& item : items.mine()) {
    const double earlier = static_cast<double>(item.earlier_count) * (half_life ? 1 : kUnits);
    counts.push_back(static_cast<float>((static_cast<double>(sums[counts.size()]) + earlier) / kUnits));
  }
  return counts;
}

void KnownLog::link_neighbours(const Recipe& recipe) {
  links = {};
  links = Links(neighbours ? *std::exchange(neighbours, {}) : find_neighbours(users, items, recipe), items);
}

void KnownLog::put_into(const VariableStore& store) const {
  items.put_into(store);
  store_histories(users, store);
  store_records(store / "counts", std::ssize(items.mine()), [&](Index place, Words& words) {
    words.insert(words.end(),
                 {items.mine()[place].key, packed(0, popularity[place]), packed(0, trends[place])});
    put_list(words, neighbours ? (*neighbours)[place] : std::span<const Index>());
  });
}

KnownLog KnownLog::load(const Checkpoint& checkpoint, const Communicator& world) {
  std::optional<std::vector<User>> users =
      load_histories(checkpoint, Lanes(world.size(), world.size()), world);
  KnownLog log{.has_histories = users.has_value(), .items = Catalogue::load(checkpoint, world)};
  for (const Item& item : log.items.mine()) log.popularity.push_back(static_cast<float>(item.count));
  log.trends = log.popularity;
  if (!users) return log;
  log.users = std::move(*users);
  std::vector<Words> neighbours(log.trends.size());
  load_records(
      checkpoint, "counts", world, [&](Index key) { return owner_of(key, world.size()); },
      [&](WordReader record) {
        const Index place = log.items.place_of(record.word());
        log.popularity[place] = float_in(record.word());
        log.trends[place] = float_in(record.word());
        const std::span<const Index> listed = record.list();
        neighbours[place].assign(listed.begin(), listed.end());
      });
  log.links = Links(std::move(neighbours), log.items);
  return log;
}

double mean_over(const std::vector<User>& users,
                 const std::function<std::optional<double>(const Event&)>& weight,
                 const Communicator& world) {
  ExactSum sum;
  Index count = 0;
  for (const User& user : users) {
    for (const Event& event : user.events) {
      const std::optional<double> term = weight(event);
      sum.add(term.value_or(0));
      count += term ? 1 : 0;
    }
  }
  world.sum(sum.words());
  return sum.value() / static_cast<double>(std::max<Index>(1, world.sum(count)));
}

}  // namespace shardgrad::retrieval
