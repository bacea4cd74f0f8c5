#include "shardgrad/apps/retrieval/rank/inputs.h"

#include "shardgrad/apps/retrieval/rank/metrics.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::retrieval {
namespace {

// Without times, the rows that both have are those that end the remembered ones and begin the new ones.
void add_earlier_in_order(User& user, const User& remembered) {
  if (user.features.empty()) user.features = remembered.features;
  const std::span<const Event> earlier = remembered.events, later = user.events;
  std::size_t common = std::min(earlier.size(), later.size());
  while (!std::ranges::equal(earlier.last(common), later.first(common), {}, &Event::item, &Event::item))
    --common;
  std::vector<Event> all = remembered.events;
  for (Event& event : all) event.found = Found::in_model;
  std::ranges::copy(later.subspan(common), std::back_inserter(all));
  user.events = std::move(all);
}

// Puts a user's remembered rows before those of the input. Only dates can say that a new row is an older one.
void add_history(User& user, const User* remembered, const ModelCard& card, bool has_times,
                 bool reads_order) {
  if (remembered != nullptr)
    reads_order && !has_times ? add_earlier_in_order(user, *remembered)
                              : add_earlier(user, *remembered, has_times);
  for (Event& event : user.events) {
    if (event.is_new() && !(has_times && card.has_dates() && card.has_shared_clock))
      event.time = card.recipe.now;
  }
  std::ranges::stable_sort(user.events, {}, &Event::time);
}

}  // namespace

LogColumns taken_items_in(const Source& data, const LogSchema& schema, const TrainConfig::Columns& columns) {
  const auto if_there = [&](const std::string& name) { return has_column(data, name) ? name : ""; };
  return {.schema = &schema,
          .user = *columns.user,
          .item = *columns.item,
          .label = if_there(schema.label ? schema.label->column : ""),
          .weight = if_there(columns.weight.value_or("")),
          .user_features = features_in(data, schema.user_features)};
}

std::shared_ptr<const Source> with_joined(std::shared_ptr<const Source> data, const SideTables& joins,
                                          const std::optional<DataSchema>& features, const std::string& key,
                                          std::string& column, const Communicator& world) {
  const auto rename = [&](Part& part) {
    if (part.width == 1 && part.names.empty()) part.names = {column};
    std::ranges::replace_if(part.names, std::bind_front(same_name, column), key);
  };
  Part first = data->parts().front();
  rename(first);
  std::vector<std::string> names = bare_schema(first).hints().names;
  SideTables usable;
  for (const std::shared_ptr<const SideTable>& table : joins.tables) {
    if (!has_name(names, table->key())) continue;
    usable.tables.push_back(table);
    names.insert(names.end(), table->columns().begin(), table->columns().end());
  }
  const auto is_lacking = [&](const Column& each) {
    return each.role != Role::ignored && !has_name(names, each.name);
  };
  if (!features || usable.tables.empty() || std::ranges::any_of(features->columns, is_lacking)) return data;
  data = usable.join(std::move(data), nullptr, world, rename);
  column = key;
  return data;
}

void InputReader::require_joined(const std::string& key, const DataSchema* features) const {
  if (features == nullptr && std::ranges::any_of(*config.join, std::bind_front(same_name, key), &Join::key))
    refuse(
        "`join`: newer rows for column {} take effect only beside the features that came from the log; give "
        "those too",
        quote(key));
}

Dataset InputReader::known_items() const {
  Words mine;
  for (const Item& item : known.items.mine()) put_text(mine, item.token);
  const Words all = concatenated(std::move(mine), known.items.world());
  std::vector<std::string> tokens;
  for (WordReader reader(all); !reader.done();) tokens.emplace_back(reader.text());
  return Dataset::columns({{*columns().item, tokens}});
}

TrainConfig::Columns InputReader::columns(const Source* data) const {
  TrainConfig::Columns names = trained.columns;
  // Lists call them user and item, and may come back as an input.
  if (data != nullptr && !has_column(*data, *names.user) && has_column(*data, "user") &&
      !same_name(*names.item, "user"))
    names.user = "user";
  if (data != nullptr && !has_column(*data, *names.item) && has_column(*data, "item") &&
      !same_name(*names.user, "item"))
    names.item = "item";
  if (config.user) names.user = *config.user;
  if (config.item) names.item = *config.item;
  if (config.time) names.time = config.time;
  return names;
}

std::shared_ptr<const Source> InputReader::open(const Dataset& rows) const {
  ReadHints hints = card.hints(columns().named()).overridden_by(config.layout);
  hints.want({"user", "item"});
  return rows.open(known.items.world(), hints);
}

bool InputReader::names_users(const Dataset& rows) const {
  const std::shared_ptr<const Source> data = open(rows);
  return data->parts().front().width > 1 && has_column(*data, *columns(data.get()).user);
}

std::vector<User> InputReader::users(const Dataset& log, bool needs_seen, InputRows& rows) const {
  if (!log) refuse("the users are needed, as a list or a log");
  const Communicator& world = known.items.world();
  const std::shared_ptr<const Source> data = open(log);
  const Part& first = data->parts().front();
  LogColumns read = taken_items_in(*data, card, columns(data.get()));
  read.names_users = true;
  const bool reads_order = trained.reads_history();
  if (!known.has_histories && (needs_seen || reads_order)) {
    if (!has_column(*data, read.item))
      refuse(
          "{} has no column {}, but must list what users have seen: this model was saved without histories",
          first.name, quote(read.item));
  } else if (!config.item && (first.width == 1 || !has_column(*data, read.item))) {
    read.item.clear();
  }
  // Times also choose among a user's features.
  const std::string time = columns().time.value_or("");
  const bool uses_times = read.user_features != nullptr || (known.has_histories && !read.item.empty());
  const bool needs_times = !read.item.empty() && ((reads_order && !config.is_request) || config.time);
  if (needs_times || (uses_times && has_column(*data, time))) read.time = time;
  const std::shared_ptr<const Source> joined =
      with_joined(data, joins, card.user_features, *trained.columns.user, read.user, world);
  read.user_features = features_in(*joined, card.user_features);
  require_joined(*trained.columns.user, read.user_features);
  if (card.user_features && read.user_features == nullptr && !known.has_histories)
    warn(
        fmt::format("{} lacks the columns that describe users, so the model has only their ids", first.name));

  Log found = read_log(*joined, {.columns = read, .lanes = world.size()}, world);
  Index with_items = 0, unknown_items = 0, new_users = 0;
  for (User& user : found.users) {
    with_items += std::ssize(user.events);
    for (const Event& event : user.events) unknown_items += known.items.number_of(event.item) < 0 ? 1 : 0;
    const User* remembered = find_user(known.users, user.key);
    new_users += remembered == nullptr ? 1 : 0;
    add_history(user, remembered, card, !read.time.empty(), reads_order);
  }
  rows = {world.sum(with_items), world.sum(unknown_items), found.left_out.without_user,
          read.item.empty() && first.width > 1};
  const Index all = world.sum(std::ssize(found.users));
  if (all == 0) refuse("{}: column {} names no user", first.name, quote(read.user));
  if (const Index count = world.sum(new_users);
      known.has_histories && !card.has_sessions && mostly_unknown(count, all))
    warn(fmt::format("the model has no history of {} of these {} users; check how their ids are spelled",
                     count, all));
  if (rows.with_items >= 20 && 2 * rows.with_unknown_items > rows.with_items)
    warn(fmt::format(
        "the model does not know the items of {} of these {} rows; check how their ids are spelled",
        rows.with_unknown_items, rows.with_items));
  std::ranges::sort(found.users, {}, &User::first_row);
  return std::move(found.users);
}

std::vector<Item> InputReader::items(const Dataset& listed) const {
  if (!listed && config.join->empty()) {
    std::vector<Item> all = known.items.mine();
    for (Index place = 0; place < std::ssize(all); ++place)
      all[place].first_row = known.items.items_before() + place;
    return all;
  }
  std::shared_ptr<const Source> data = open(listed ? listed : known_items());
  LogColumns read{.schema = &card, .item = *columns(data.get()).item};
  data = with_joined(data, joins, card.item_features, *trained.columns.item, read.item, known.items.world());
  read.item_features = features_in(*data, card.item_features);
  require_joined(*trained.columns.item, read.item_features);
  std::vector<Item> found =
      read_log(*data, {.columns = read, .lists_items = true}, known.items.world()).items;
  for (Item& item : found) {
    const Item* saved = known.items.find(item.key);
    item.count = saved == nullptr ? 0 : saved->count;
    if (saved != nullptr && read.item_features == nullptr) item.features = saved->features;
  }
  std::ranges::sort(found, {}, &Item::first_row);
  return found;
}

std::vector<User> InputReader::pairs(const Dataset& rows, bool is_log) const {
  if (!rows) return {};
  const Communicator& world = known.items.world();
  std::shared_ptr<const Source> data = open(rows);
  TrainConfig::Columns names = columns(data.get());
  if (std::string user = *names.user; is_log) {
    data = with_joined(data, joins, card.user_features, *trained.columns.user, user, world);
    names.user = user;
  }
  LogColumns read = is_log ? taken_items_in(*data, card, names) : LogColumns{&card, *names.user, *names.item};
  if (is_log && card.has_shared_clock && has_column(*data, names.time.value_or("")))
    read.time = names.time.value();
  std::vector<User> users = read_log(*data, {.columns = read, .lanes = world.size()}, world).users;
  if (!read.time.empty()) warn_of_known_rows(users, known.users, world);
  return users;
}

}  // namespace shardgrad::retrieval
