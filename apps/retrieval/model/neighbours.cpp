#include "shardgrad/apps/retrieval/model/neighbours.h"

#include "shardgrad/core/parallel.h"

namespace shardgrad::retrieval {
namespace {

// A long history is cut into baskets of so many items, or its cost would grow with its square.
constexpr std::size_t kBasketItems = 512;
// An item has at most so many neighbours, and so many for each of its users.
constexpr Index kMostNeighbours = 200, kNeighboursPerUser = 20;
constexpr float kLeastTaken = 1e-6F;

// A basket is a list: its user's factor, and then its items as packed numbers and `taken`. Each goes to all
// ranks that own one of them, and so they come in the order of the users' keys.
std::vector<Words> deliver_baskets(const std::vector<User>& users, const Catalogue& items,
                                   const Recipe& recipe) {
  const Communicator& world = items.world();
  std::vector<Words> outgoing(world.size());
  for (const User& user : users) {
    std::vector<TakenItem> taken = items_taken(user, recipe, recipe.half_lives.neighbours);
    std::ranges::sort(taken, std::greater(), &TakenItem::last_event);
    const auto factor = static_cast<float>(std::pow(taken.size(), -0.8));
    for (std::size_t first = 0; first < taken.size(); first += kBasketItems) {
      Words basket{packed(0, factor)}, owners;
      for (const TakenItem& item :
           std::span(taken).subspan(first, std::min(kBasketItems, taken.size() - first))) {
        basket.push_back(packed(items.number_of(item.key), std::clamp(item.faded_weight, kLeastTaken, 1.0F)));
        owners.push_back(owner_of(item.key, world.size()));
      }
      sort_distinct(owners);
      for (const Index owner : owners) put_list(outgoing[owner], basket);
    }
  }
  return deliver(std::move(outgoing), world);
}

// `sums` has a zero for each item, before and after.
Words strongest(Index number, const std::vector<const Index*>& baskets, const std::vector<float>& shares,
                std::vector<float>& sums) {
  Words found;
  for (const Index* basket : baskets) {
    const float factor = float_in(basket[1]);
    std::size_t count = found.size();
    found.resize(count + basket[0]);
    for (const Index word : std::span(basket + 2, basket[0] - 1)) {
      float& sum = sums[number_in(word)];
      // Without a branch, so that the cache misses overlap.
      found[count] = number_in(word);
      count += sum == 0 ? 1 : 0;
      sum += factor * float_in(word);
    }
    found.resize(count);
  }
  const float own_share = std::pow(shares[number], 0.5F / 0.3F);
  for (Index& word : found) word = packed(word, std::exchange(sums[word], 0) * shares[word] * own_share);
  std::erase_if(found, [&](Index word) { return number_in(word) == number; });
  const auto end = found.begin() +
                   std::min({std::ssize(found), kMostNeighbours, kNeighboursPerUser * std::ssize(baskets)});
  // The bits of a positive float grow with it, so rotated words are ordered by weight.
  std::ranges::nth_element(found, end, std::greater(),
                           [](Index word) { return std::rotl(static_cast<std::uint64_t>(word), 32); });
  return {found.begin(), end};
}

}  // namespace

std::vector<TakenItem> items_taken(const User& user, const Recipe& recipe, std::optional<double> half_life) {
  const double now = user.events.empty() ? 0 : std::max(recipe.now, user.events.back().time);
  std::vector<TakenItem> rows, taken;
  for (const Event& event : user.events) {
    const double weight = event.weight / recipe.mean_weight;
    rows.push_back({event.item, static_cast<float>(weight),
                    static_cast<float>(weight * fading(now - event.time, half_life)), std::ssize(rows)});
  }
  std::ranges::sort(rows, {}, [](const TakenItem& row) { return std::pair(row.key, row.last_event); });
  for (const TakenItem& row : rows) {
    if (taken.empty() || taken.back().key != row.key) taken.push_back({row.key, 0, 0, 0});
    TakenItem& item = taken.back();
    item = {row.key, item.weight + row.weight, item.faded_weight + row.faded_weight, row.last_event};
  }
  return taken;
}

std::vector<Words> find_neighbours(const std::vector<User>& users, const Catalogue& items,
                                   const Recipe& recipe) {
  const Index size = std::ssize(items.mine());
  const std::vector<Words> incoming = deliver_baskets(users, items, recipe);
  std::vector<std::vector<const Index*>> baskets(size);
  std::vector<double> takers(size, 1);  // the 1 damps what a single faded row says
  for (const Words& words : incoming) {
    for (WordReader reader(words); !reader.done();) {
      const std::span<const Index> basket = reader.list();
      for (const Index word : basket.subspan(1)) {
        const Index place = number_in(word) - items.items_before();
        if (place < 0 || place >= size) continue;
        baskets[place].push_back(basket.data() - 1);
        takers[place] += float_in(word);
      }
    }
  }
  std::vector<float> shares(size);
  std::ranges::transform(takers, shares.begin(),
                         [](double count) { return static_cast<float>(std::pow(count, -0.3)); });
  shares = concatenated(std::move(shares), items.world());

  std::vector<Words> neighbours(size);
  constexpr Index kRounds = 16;
  const Index tasks = Index{2} * thread_count();
  in_pieces(items.world(), size, items.size() / items.world().size() / kRounds + 1,
            [&](Index first, Index count) {
              parallel_for(tasks, [&](Index task) {
                std::vector<float> sums(items.size());
                for (Index place = first + task; place < first + count; place += tasks)
                  neighbours[place] = strongest(items.items_before() + place, baskets[place], shares, sums);
              });
            });
  return neighbours;
}

Links::Links(std::vector<Words> neighbours, const Catalogue& items) {
  const Communicator& world = items.world();
  const Words firsts = concatenated(Words{items.items_before()}, world);
  std::vector<Words> outgoing(world.size()), counts(world.size(), Words(items.mine().size()));
  const auto owner_of_word = [&](Index word) {
    return std::ranges::upper_bound(firsts, number_in(word)) - firsts.begin() - 1;
  };
  for (std::size_t place = 0; place < neighbours.size(); ++place) {
    for (const Index word : neighbours[place]) ++counts[owner_of_word(word)][place];
  }
  for (int rank = 0; rank < world.size(); ++rank)
    outgoing[rank].reserve(std::reduce(counts[rank].begin(), counts[rank].end()));
  for (const Words& some : std::exchange(neighbours, {})) {
    for (const Index word : some) {
      const Index owner = owner_of_word(word);
      outgoing[owner].push_back(packed(number_in(word) - firsts[owner], float_in(word)));
    }
  }
  counts = deliver(std::move(counts), world);
  links_ = deliver(std::move(outgoing), world);
  for (int rank = 0; rank < world.size(); ++rank) {
    for (const Index* next = links_[rank].data(); const Index count : counts[rank]) {
      by_item_.emplace_back(next, count);
      next += count;
    }
  }
}

}  // namespace shardgrad::retrieval
