#include "shardgrad/apps/retrieval/rank/recommender.h"

#include <bit>
#include <limits>

#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/rank/ranker.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::retrieval {
namespace {

constexpr Index kVectorsAtOnce = 1024;

// Goes through all ranks' subjects, which are sorted by `first_row`, in rounds of at most `piece` on a rank.
// `make(first, size)` may call collectives, and gives a record for each. Every rank takes all records, in
// order.
template <class Named>
void in_order(const Communicator& world, const std::vector<Named>& subjects, Index piece,
              const std::function<std::vector<Words>(Index, Index)>& make,
              const std::function<void(WordReader)>& take) {
  constexpr Index kEnd = std::numeric_limits<Index>::max();
  for (Index first = 0, limit = 0; limit != kEnd;) {
    limit = world.min(first + piece < std::ssize(subjects) ? subjects[first + piece].first_row : kEnd);
    const Index end = std::ranges::lower_bound(subjects, limit, {}, &Named::first_row) - subjects.begin();
    Words mine;
    for (const Words& record : make(first, end - first)) {
      mine.push_back(subjects[first++].first_row);
      put_list(mine, record);
    }
    const std::vector<Words> all = world.all_gather(std::move(mine));
    std::map<Index, std::span<const Index>> records;
    for (const Words& words : all) {
      for (WordReader reader(words); !reader.done();) {
        const Index row = reader.word();
        records[row] = reader.list();
      }
    }
    world.together([&] {
      check_stop();
      for (const auto& [row, record] : records) take(WordReader(record));
    });
  }
}

Index count_unknown(const Vectors& vectors) {
  return std::count(vectors.is_known.begin(), vectors.is_known.end(), false);
}

template <class Named>
Coverage send_vectors(const Communicator& world, const std::vector<Named>& subjects, const Vectors& vectors,
                      const VectorSink& sink) {
  const Coverage coverage{world.sum(std::ssize(subjects)), world.sum(count_unknown(vectors))};
  world.together([&] { sink.start(coverage.subjects - coverage.unknown, vectors.dim); });
  const auto make = [&](Index first, Index size) {
    std::vector<Words> records(size);
    for (Index i = 0; i < size; ++i) {
      if (!vectors.is_known[first + i]) continue;
      const std::span<const float> row = vectors.row(first + i);
      put_text(records[i], subjects[first + i].token);
      put_text(records[i], {reinterpret_cast<const char*>(row.data()), row.size_bytes()});
    }
    return records;
  };
  std::vector<float> row(vectors.dim);
  in_order(world, subjects, kVectorsAtOnce, make, [&](WordReader record) {
    if (record.done()) return;
    const std::string_view token = record.text(), bytes = record.text();
    std::memcpy(row.data(), bytes.data(), bytes.size());
    sink.add(token, row);
  });
  return coverage;
}

}  // namespace

Recommender::Recommender(const std::filesystem::path& path, const Communicator& world) : world_(world) {
  const Checkpoint checkpoint = open_model(path, world);
  const Record record = read_record(checkpoint, path);
  schema_ = LogSchema::of(record, path);
  RunSettings settings({});
  settings.inherit(record, Inheritance::resume);
  trained_ = settings.config;
  catalogue_ = Catalogue::load(checkpoint, world);
  network_.emplace(trained_, schema_, world).restore(checkpoint, {.training_state = false});
}

void Recommender::require_vectors() const {
  if (trained_.is(Architecture::popular))
    refuse("this model only counts items, and has no vectors; train `model mf`");
}

std::vector<User> Recommender::read_users(const RecommendConfig& config, const Dataset& log,
                                          Seen seen) const {
  if (!log) refuse("a log of the users is needed");
  const bool reads_histories = network_->history_length() > 0;
  LogColumns columns{.user = config.user.value_or(*trained_.columns.user),
                     .time_format = schema_.time_format,
                     .allows_empty_items = true};
  const std::string item = config.item.value_or(*trained_.columns.item);
  const std::string time = config.time.value_or(trained_.columns.time.value_or(""));
  const std::shared_ptr<const Source> data =
      log.open(world_, schema_.hints({columns.user, item, time}).overridden_by(config.layout));
  const DataSchema file = bare_schema(data->parts().front());
  if (seen == Seen::needed && !reads_histories && file.find(item) < 0)
    file.require(item, advice("{} must list what users have seen, unless you pass `keep_seen`",
                              data->parts().front().name));

  if (seen == Seen::needed || reads_histories) columns.item = item;
  columns.user_features = features_in(*data, schema_.user_features);
  // Times also choose among a user's features.
  if (reads_histories || (columns.user_features != nullptr && file.find(time) >= 0)) columns.time = time;
  if (schema_.user_features && columns.user_features == nullptr)
    warn(fmt::format("{} lacks the columns that describe users, so the model has only their ids",
                     data->parts().front().name));
  std::vector<User> users = read_log(*data, {.columns = columns, .lanes = world_.size()}, world_).users;
  std::ranges::sort(users, {}, &User::first_row);
  return users;
}

std::vector<Item> Recommender::read_items(const RecommendConfig& config, const Dataset& items) const {
  if (!items) {
    std::vector<Item> all = catalogue_.mine();
    for (Index place = 0; place < std::ssize(all); ++place)
      all[place].first_row = catalogue_.items_before() + place;
    return all;
  }
  LogColumns columns{.item = config.item.value_or(*trained_.columns.item)};
  const std::shared_ptr<const Source> data =
      items.open(world_, schema_.hints({columns.item}).overridden_by(config.layout));
  columns.item_features = features_in(*data, schema_.item_features);
  std::vector<Item> listed = read_log(*data, {.columns = columns, .lists_items = true}, world_).items;
  for (Item& item : listed) {
    const Item* saved = catalogue_.find(item.key);
    item.count = saved == nullptr ? 0 : saved->count;
    if (saved != nullptr) item.features = saved->features;
  }
  std::ranges::sort(listed, {}, &Item::first_row);
  return listed;
}

Catalogue Recommender::read_allowed(const RecommendConfig& config, const Dataset& allowed) {
  std::vector<Item> listed = read_items(config, allowed), usable;
  const Vectors vectors = network_->item_vectors(listed);
  for (std::size_t i = 0; i < listed.size(); ++i) {
    if (listed[i].count > 0 || vectors.is_known[i]) usable.push_back(std::move(listed[i]));
  }
  Catalogue items(std::move(usable), world_);
  const Index asked_for = world_.sum(std::ssize(listed));
  if (items.size() == 0) refuse("`items`: the model knows none of these {} items", asked_for);
  if (items.size() < asked_for)
    warn(advice("`items`: the model knows nothing of {} of these {} items, and leaves them out",
                asked_for - items.size(), asked_for));
  return items;
}

Vectors Recommender::vectors_of(std::span<const User> users) {
  std::vector<Subject> subjects;
  for (const User& user : users) subjects.push_back(network_->subject_of(user, user.items));
  return network_->user_vectors(subjects);
}

// `ask` makes the queries of some subjects.
template <class Named, class Ask>
Coverage Recommender::list(const RecommendConfig& config, const std::vector<Named>& subjects,
                           const Dataset& allowed, const Ask& ask, const ListSink& sink) {
  const Catalogue some = allowed ? read_allowed(config, allowed) : Catalogue();
  const Catalogue& items = allowed ? some : catalogue_;
  const Ranker ranker(items, network_->item_vectors(items.mine()), items.counts());
  const Index top = config.top.value_or(*trained_.validation.top);
  Index unknown = 0, short_lists = 0;

  const auto make = [&](Index first, Index size) {
    const Queries queries = ask(std::span(subjects).subspan(first, size));
    unknown += count_unknown(queries.vectors);
    const std::vector<Ranking> rankings = ranker.best(queries, top);
    std::vector<Index> keys;
    for (const Ranking& ranking : rankings)
      std::ranges::transform(ranking, std::back_inserter(keys), &Choice::key);
    const std::vector<Item> chosen = items.fetch(keys);

    std::vector<Words> records(size);
    for (Index i = 0, next = 0; i < size; next += std::ssize(rankings[i]), ++i) {
      // Popular items suit an unknown user, but are not like an unknown item.
      if (std::is_same_v<Named, Item> && !queries.vectors.is_known[i]) continue;
      short_lists += std::ssize(rankings[i]) < top ? 1 : 0;
      put_text(records[i], subjects[first + i].token);
      for (Index place = 0; place < std::ssize(rankings[i]); ++place) {
        put_text(records[i], chosen[next + place].token);
        records[i].push_back(std::bit_cast<std::int32_t>(rankings[i][place].score));
      }
    }
    return records;
  };
  in_order(world_, subjects, ranker.queries_at_once(top), make, [&](WordReader record) {
    const std::string_view subject = record.done() ? "" : record.text();
    for (Index rank = 1; !record.done(); ++rank)
      sink({subject, record.text(), rank, std::bit_cast<float>(static_cast<std::int32_t>(record.word()))});
  });

  if (const Index count = world_.sum(short_lists); count > 0)
    warn(fmt::format("{} lists have fewer than {} items, since no more are left of the {}", count, top,
                     items.size()));
  return {world_.sum(std::ssize(subjects)), world_.sum(unknown)};
}

Coverage Recommender::recommend(const RecommendConfig& config, const Dataset& log, const Dataset& allowed,
                                const ListSink& sink) {
  const auto ask = [&](std::span<const User> users) {
    Queries queries{vectors_of(users)};
    for (const User& user : users)
      queries.excluded.push_back(config.keep_seen ? std::span<const Index>() : user.items);
    return queries;
  };
  return list(config, read_users(config, log, config.keep_seen ? Seen::unused : Seen::needed), allowed, ask,
              sink);
}

Coverage Recommender::similar(const RecommendConfig& config, const Dataset& items, const Dataset& allowed,
                              const ListSink& sink) {
  require_vectors();
  const auto ask = [&](std::span<const Item> some) {
    Queries queries{network_->item_vectors(some)};
    for (const Item& item : some) queries.excluded.emplace_back(&item.key, 1);
    return queries;
  };
  return list(config, read_items(config, items), allowed, ask, sink);
}

Coverage Recommender::user_vectors(const RecommendConfig& config, const Dataset& log,
                                   const VectorSink& sink) {
  require_vectors();
  const std::vector<User> users = read_users(config, log, Seen::unused);
  return send_vectors(world_, users, vectors_of(users), sink);
}

Coverage Recommender::item_vectors(const RecommendConfig& config, const Dataset& items,
                                   const VectorSink& sink) {
  require_vectors();
  const std::vector<Item> listed = read_items(config, items);
  return send_vectors(world_, listed, network_->item_vectors(listed), sink);
}

}  // namespace shardgrad::retrieval
