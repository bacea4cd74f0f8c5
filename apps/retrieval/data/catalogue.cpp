#include "shardgrad/apps/retrieval/data/catalogue.h"

#include "shardgrad/apps/retrieval/data/stored_records.h"

namespace shardgrad::retrieval {
namespace {

void put_item(Words& words, const Item& item) {
  words.insert(words.end(), {item.key, item.count, item.earlier_count});
  put_text(words, item.token);
  put_list(words, item.features);
}

Item take_item(WordReader& reader) {
  Item item{reader.word(), reader.word(), reader.word(), std::string(reader.text())};
  const std::span<const Index> features = reader.list();
  item.features.assign(features.begin(), features.end());
  return item;
}

}  // namespace

Catalogue::Catalogue(std::vector<Item> mine, Communicator world)
    : mine_(std::move(mine)), world_(std::move(world)), items_before_(sum_before(std::ssize(mine_), world_)) {
  std::ranges::sort(mine_, {}, &Item::key);
  std::ranges::transform(mine_, std::back_inserter(keys_), &Item::key);
  keys_ = concatenated(std::move(keys_), world_);
  const Index ranges = size() / 4 + 1;
  for (Index number = 0; number < size(); ++number)
    range_starts_.resize(owner_of(keys_[number], ranges) + 1, number);
  range_starts_.resize(ranges + 1, size());
}

Index Catalogue::number_of(Index key) const {
  if (keys_.empty()) return -1;
  const Index range = owner_of(key, std::ssize(range_starts_) - 1);
  const auto end = keys_.begin() + range_starts_[range + 1];
  const auto found = std::lower_bound(keys_.begin() + range_starts_[range], end, key);
  return found != end && *found == key ? found - keys_.begin() : -1;
}

Index Catalogue::place_of(Index key) const {
  const Index place = number_of(key) - items_before_;
  return place >= 0 && place < std::ssize(mine_) ? place : -1;
}

const Item* Catalogue::find(Index key) const {
  const Index place = place_of(key);
  return place < 0 ? nullptr : &mine_[place];
}

std::vector<Item> Catalogue::fetch(std::span<const Index> keys) const {
  std::vector<Words> questions(world_.size()), answers;
  for (const Index key : keys) questions[owner_of(key, world_.size())].push_back(key);
  for (const Words& asked : deliver(std::move(questions), world_)) {
    Words& answer = answers.emplace_back();
    for (const Index key : asked) put_item(answer, *find(key));
  }
  answers = deliver(std::move(answers), world_);
  std::vector<WordReader> readers(answers.begin(), answers.end());
  std::vector<Item> items;
  items.reserve(keys.size());
  for (const Index key : keys) items.push_back(take_item(readers[owner_of(key, world_.size())]));
  return items;
}

Words Catalogue::tally(const std::vector<User>& users,
                       const std::function<Index(const Event&)>& amount) const {
  world_.together(check_stop);
  Words sums(size());
  for (const User& user : users) {
    for (const Event& event : user.events) sums[number_of(event.item)] += amount(event);
  }
  world_.sum(sums);
  return {sums.begin() + items_before_, sums.begin() + items_before_ + std::ssize(mine_)};
}

Catalogue Catalogue::counted_in(const std::vector<User>& users) const {
  const Words rows = tally(users, [](const Event& /*event*/) { return 1; });
  std::vector<Item> items = mine_;
  for (std::size_t place = 0; place < items.size(); ++place)
    items[place].count = items[place].earlier_count + rows[place];
  std::erase_if(items, [](const Item& item) { return item.count == 0; });
  return {std::move(items), world_};
}

void Catalogue::put_into(const VariableStore& store) const {
  store_records(store / "catalogue", std::ssize(mine_),
                [&](Index place, Words& words) { put_item(words, mine_[place]); });
}

Catalogue Catalogue::load(const Checkpoint& checkpoint, const Communicator& world) {
  std::vector<Item> mine;
  load_records(
      checkpoint, "catalogue", world, [&](Index key) { return owner_of(key, world.size()); },
      [&](WordReader record) { mine.push_back(take_item(record)); });
  return {std::move(mine), world};
}

}  // namespace shardgrad::retrieval
