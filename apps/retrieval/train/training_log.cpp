#include "shardgrad/apps/retrieval/train/training_log.h"

#include "shardgrad/apps/retrieval/data/holdout.h"
#include "shardgrad/apps/retrieval/rank/metrics.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/feature_key.h"

namespace shardgrad::retrieval {
namespace {

// What the model knew before this run. A warm start takes its items, but no histories.
KnownLog earlier_log(const Start& start, const Lanes& lanes, const Communicator& world) {
  if (!start.checkpoint) return {.has_histories = false};
  std::optional<std::vector<User>> users;
  if (start.kind != Start::Kind::warm) users = load_histories(*start.checkpoint, lanes, world);
  KnownLog log{.has_histories = users.has_value()};
  if (users) log.users = std::move(*users);
  std::vector<Item> items = Catalogue::load(*start.checkpoint, world).mine();
  if (start.kind == Start::Kind::resumed) {
    for (User& user : log.users) std::erase_if(user.events, std::mem_fn(&Event::is_new));
    std::erase_if(log.users, [](const User& user) { return user.events.empty(); });
  }
  log.items = {std::move(items), world};
  return log;
}

void require_rows(const Log& log, const LogColumns& columns, Index rows) {
  const auto [bad, without_user, not_taken] = log.left_out;
  if (bad + without_user + not_taken < rows) return;
  if (not_taken > 0)
    refuse(
        "no row is left to train on, since none has a positive label and weight; check `label`, `positive` "
        "and `weight`");
  if (without_user > 0)
    refuse("no row is left to train on, since column {} names no user; check `user`", quote(columns.user));
  refuse("no row is left to train on, since `skip_bad_rows` skipped them all");
}

void warn_of_other_ids(const Log& log, const KnownLog& earlier, const Communicator& world) {
  const auto is_new_user = [&](const User& user) { return find_user(earlier.users, user.key) == nullptr; };
  const auto is_new_item = [&](const Item& item) { return earlier.items.find(item.key) == nullptr; };
  if (mostly_unknown(world.sum(std::ranges::count_if(log.users, is_new_user)),
                     world.sum(std::ssize(log.users))) &&
      mostly_unknown(world.sum(std::ranges::count_if(log.items, is_new_item)),
                     world.sum(std::ssize(log.items))))
    warn("the earlier model knows hardly any of this log's users and items; check how their ids are spelled");
}

double share_of_repeats(const std::vector<User>& users, bool has_times, const Communicator& world) {
  Index rows = 0, items = 0;
  for (const User& user : users) {
    Words occasions;
    for (const Event& event : user.events) occasions.push_back(cross_key(event.item, event.stamp));
    if (has_times) sort_distinct(occasions);
    rows += std::ssize(occasions);
    items += std::ssize(user.items());
  }
  return 1 - static_cast<double>(world.sum(items)) / static_cast<double>(world.sum(rows));
}

}  // namespace

TrainingLog::TrainingLog(const Source& data, const LogReading& reading, const Start& start,
                         const ModelCard& card, const Communicator& world) {
  Log log = read_log(data, reading, world);
  require_rows(log, reading.columns, data.size());
  left_out = log.left_out;
  KnownLog earlier = earlier_log(start, Lanes(reading.lanes, world.size()), world);
  if (start.kind == Start::Kind::continued) warn_of_other_ids(log, earlier, world);
  const bool has_times = !reading.columns.time.empty();
  continues_histories = earlier.has_histories;
  const bool is_shared = continues_histories || start.kind == Start::Kind::resumed
                             ? card.has_shared_clock
                             : has_times && (card.has_dates() || !numbers_rows(log.users, world));
  if (!has_times) put_held_out_last(log.users);

  // Where users seldom repeat an item, a second row of the two is the first one again, in any order.
  const bool by_stamp = has_times || card.has_repeats;
  auto next = log.users.begin();
  for (User& known : earlier.users) {
    for (; next != log.users.end() && next->key < known.key; ++next) all.users.push_back(std::move(*next));
    const bool is_in_log = next != log.users.end() && next->key == known.key;
    User& user = all.users.emplace_back(is_in_log ? std::move(*next++) : User{known.key});
    add_earlier(user, std::exchange(known, {}), by_stamp);
    rows_known_before +=
        std::ranges::count_if(user.events, [](const Event& each) { return each.found == Found::in_both; });
  }
  std::move(next, log.users.end(), std::back_inserter(all.users));
  users = world.sum(std::ssize(all.users));
  rows_known_before = world.sum(rows_known_before);

  std::vector<Item> items = earlier.items.mine();
  for (Item& item : log.items) {
    const Index place = earlier.items.place_of(item.key);
    item.earlier_count = place < 0 ? 0 : items[place].earlier_count;
    (place < 0 ? items.emplace_back() : items[place]) = std::move(item);
  }
  all.items = {std::move(items), world};
  if (start.checkpoint && !continues_histories && start.kind != Start::Kind::resumed) {
    // The earlier model has only counts, and this log may repeat the rows behind them.
    const Words rows = all.items.tally(all.users, [](const Event& /*event*/) { return 1; });
    items = all.items.mine();
    for (std::size_t place = 0; place < items.size(); ++place) {
      const Item* before = earlier.items.find(items[place].key);
      items[place].earlier_count = before == nullptr ? 0 : std::max<Index>(0, before->count - rows[place]);
    }
    all.items = {std::move(items), world};
  }
  all.items = all.items.counted_in(all.users);
  if (all.items.size() < 2)
    refuse("column {} holds one item only, so there is nothing to rank; check `item`",
           quote(reading.columns.item));
  clock = set_clock(all.users, all.items, is_shared, card.has_dates());
  repeating_share = share_of_repeats(all.users, has_times, world);
}

}  // namespace shardgrad::retrieval
