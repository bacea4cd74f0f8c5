#include "shardgrad/apps/retrieval/rank/recommender.h"

#include <limits>

#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"

namespace shardgrad::retrieval {
namespace {

constexpr Index kVectorsAtOnce = 1024;

using RecordsByRow = std::map<Index, WordReader>;

// Goes through all ranks' subjects, which are sorted by `first_row`, in rounds of at most `piece` on a rank.
// `make(first, size)` gives a record for each, or an empty one. Every rank takes all records of a round. Both
// functions may call collectives.
template <class Named>
void in_order(const Communicator& world, const std::vector<Named>& subjects, Index piece,
              const std::function<std::vector<Words>(Index, Index)>& make,
              const std::function<void(const RecordsByRow&)>& take) {
  constexpr Index kEnd = std::numeric_limits<Index>::max();
  for (Index first = 0, limit = 0; limit != kEnd;) {
    world.together(check_stop);
    limit = world.min(first + piece < std::ssize(subjects) ? subjects[first + piece].first_row : kEnd);
    const Index end = std::ranges::lower_bound(subjects, limit, {}, &Named::first_row) - subjects.begin();
    Words mine;
    for (const Words& record : make(first, end - first)) {
      mine.push_back(subjects[first++].first_row);
      put_list(mine, record);
    }
    const Words all = concatenated(std::move(mine), world);
    RecordsByRow records;
    for (WordReader reader(all); !reader.done();) {
      const Index row = reader.word();
      if (const WordReader record(reader.list()); !record.done()) records.emplace(row, record);
    }
    take(records);
  }
}

template <class Named>
Coverage send_vectors(const Communicator& world, const std::vector<Named>& subjects, const Vectors& vectors,
                      const VectorSink& sink) {
  const Coverage coverage{world.sum(std::ssize(subjects)),
                          world.sum(std::count(vectors.is_known.begin(), vectors.is_known.end(), false))};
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
  std::vector<float> vector(vectors.dim);
  in_order(world, subjects, kVectorsAtOnce, make, [&](const RecordsByRow& records) {
    world.together([&] {
      for (auto [row, record] : records) {
        const std::string_view token = record.text(), bytes = record.text();
        std::memcpy(vector.data(), bytes.data(), bytes.size());
        sink.add(token, vector);
      }
    });
  });
  return coverage;
}

// A record is a subject's token, and for each entry its key, and its source and score. An item's token is
// fetched once, however many lists have it.
void send_lists(const RecordsByRow& records, const Catalogue& items, const TrainConfig& trained,
                const Recommender::ListSink& sink) {
  Words keys;
  for (auto [row, record] : records) {
    for (record.text(); !record.done(); record.word()) keys.push_back(record.word());
  }
  sort_distinct(keys);
  const std::vector<Item> chosen = items.fetch(keys);
  std::array<std::string, kListSources> names;
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = name_of(static_cast<ListSource>(i), trained);
  items.world().together([&] {
    for (auto [row, record] : records) {
      const std::string_view subject = record.text();
      for (Index rank = 1; !record.done(); ++rank) {
        const Item& item = chosen[std::ranges::lower_bound(keys, record.word()) - keys.begin()];
        const Index word = record.word();
        sink({subject, item.token, rank, float_in(word), names[number_in(word)]});
      }
    }
  });
}

std::vector<const User*> pointers_to(std::span<const User> users) {
  std::vector<const User*> pointers;
  for (const User& user : users) pointers.push_back(&user);
  return pointers;
}

}  // namespace

bool is_recommender(const std::filesystem::path& path, const Communicator& world) try {
  return read_record(open_model(path, world), path).kind == ModelKind::retrieval;
} catch (const InputError&) {
  return false;
}

Recommender::Recommender(const std::filesystem::path& path, const Communicator& world,
                         const std::vector<std::string>& plugins, std::optional<OwnCode> own)
    : Recommender(open_model(path, world), path, world, plugins, std::move(own)) {}

Recommender::Recommender(const Checkpoint& checkpoint, const std::filesystem::path& path,
                         const Communicator& world, const std::vector<std::string>& plugins,
                         std::optional<OwnCode> own)
    : world_(world) {
  const Record record = read_record(checkpoint, path);
  card_ = ModelCard::of(record, path);
  card_.joins = SideTables::load(checkpoint, world);
  if (!card_.program.empty() && !plugins.empty())
    world.together([&] { own = plugin_for(card_.program, plugins, Trainer::retrieval); });
  RunSettings settings(card_.program.empty() ? TrainConfig() : config_for(own, {}, {}, world));
  card_.require_built_by(settings.config, path);
  settings.inherit(record, Inheritance::resume);
  trained_ = settings.config;
  log_ = KnownLog::load(checkpoint, world);
  network_.emplace(trained_, card_, world).restore(checkpoint, {.training_state = false, .mapped = true});
  network_->show_graph_of(log_.users);
}

InputReader Recommender::inputs(const RecommendConfig& config) const {
  SideTables joins = card_.joins;
  joins.update(*config.join, card_.hints({}), world_);
  return {card_, trained_, log_, config, joins};
}

void Recommender::require_vectors() const {
  if (!trained_.has_towers()) refuse("this model only counts rows, and has no vectors; train `model mf`");
  if (!has(card_.recipe.blend.sources, ListSource::towers))
    warn(advice(
        "this model's lists do not use its vectors, whose training may have been cut short; for better "
        "ones, train `model {}`",
        name_of(ListSource::towers, trained_)));
}

Recipe Recommender::recipe_for(const RecommendConfig& config) const {
  Recipe recipe = card_.recipe;
  recipe.keeps_seen = keeps_seen(config.keep_seen, config.drop_seen).value_or(recipe.keeps_seen);
  return recipe;
}

Ranker Recommender::ranker_of(const Catalogue& items) {
  const bool has_towers = has(card_.recipe.blend.sources, ListSource::towers);
  return {log_, items, has_towers ? network_->item_vectors(items.mine()) : Vectors()};
}

Catalogue Recommender::read_allowed(const RecommendConfig& config, const Dataset& allowed) {
  std::vector<Item> listed = inputs(config).items(allowed), usable;
  const Vectors vectors = network_->item_vectors(listed);
  for (std::size_t i = 0; i < listed.size(); ++i) {
    if (listed[i].count > 0 || vectors.is_known[i]) usable.push_back(std::move(listed[i]));
  }
  Catalogue items(std::move(usable), world_);
  const Index asked_for = world_.sum(std::ssize(listed));
  if (items.size() == 0 && !config.is_request)
    refuse("`items`: the model knows none of these {} items", asked_for);
  if (items.size() < asked_for)
    warn(advice("`items`: the model knows nothing of {} of these {} items, and leaves them out",
                asked_for - items.size(), asked_for));
  return items;
}

// `ask` makes the queries of some subjects.
template <class Named, class Ask>
Coverage Recommender::list(const RecommendConfig& config, const ListRequest& request,
                           const std::vector<Named>& subjects, const Blend& blend, const Ask& ask,
                           const ListSink& sink) {
  constexpr bool kOfUsers = std::is_same_v<Named, User>;
  const InputReader reader = inputs(config);
  const bool has_other_items = request.items || !config.join->empty();
  const Catalogue some = has_other_items ? read_allowed(config, request.items) : Catalogue();
  const Catalogue& items = has_other_items ? some : log_.items;
  if (items.size() == 0) return {};
  std::optional<Ranker> of_some;
  std::optional<Ranker>& kept = has_other_items ? of_some : ranker_;
  const Ranker& ranker = kept ? *kept : kept.emplace(ranker_of(items));

  const std::vector<User> candidates = reader.pairs(request.candidates, false);
  std::vector<User> excluded;
  Words barred;
  if (request.exclude && kOfUsers && reader.names_users(request.exclude)) {
    excluded = reader.pairs(request.exclude, false);
  } else if (request.exclude) {
    std::ranges::transform(reader.items(request.exclude), std::back_inserter(barred), &Item::key);
    barred = concatenated(std::move(barred), world_);
    sort_distinct(barred);
  }

  const Index top = config.top.value_or(*trained_.validation.top), depth = depth_for({&blend, 1}, top);
  Index unknown = 0, short_lists = 0, unknown_candidates = 0;
  const auto make = [&](Index first, Index size) {
    Queries queries = ask(std::span(subjects).subspan(first, size));
    queries.barred = barred;
    for (Index i = 0; i < size; ++i) {
      Query& query = queries.each[i];
      if (const User* user = find_user(excluded, subjects[first + i].key)) {
        std::ranges::copy(user->items(), std::back_inserter(query.excluded));
        sort_distinct(query.excluded);
      }
      if (!request.candidates) continue;
      const User* user = find_user(candidates, subjects[first + i].key);
      for (const Index key : query.only.emplace(user == nullptr ? Words() : user->items()))
        unknown_candidates += items.number_of(key) < 0 ? 1 : 0;
    }
    const std::vector<Candidates> found = ranker.candidates(queries, blend.sources, depth);
    std::vector<Words> records(size);
    for (Index i = 0; i < size; ++i) {
      Ranking ranking = ranking_by(blend, found[i], features_of(found[i]), top);
      if constexpr (kOfUsers) {
        unknown += is_unknown(subjects[first + i], found[i], blend, log_.items) ? 1 : 0;
        short_lists += std::ssize(ranking) < top && !request.candidates ? 1 : 0;
      } else {
        // Popular items suit an unknown user, but are not like an item.
        std::erase_if(ranking, [](const Choice& choice) { return is_common(choice.source); });
        unknown += ranking.empty() ? 1 : 0;
      }
      put_text(records[i], subjects[first + i].token);
      for (const Choice& choice : ranking)
        records[i].insert(records[i].end(),
                          {choice.key, packed(static_cast<Index>(choice.source), choice.score)});
    }
    return records;
  };
  in_order(world_, subjects, ranker.queries_at_once(depth), make,
           [&](const RecordsByRow& records) { send_lists(records, items, trained_, sink); });

  if (const Index count = world_.sum(short_lists); count > 0 && !config.is_request)
    warn(fmt::format("{} lists have fewer than {} items, since no more are left of the {}", count, top,
                     items.size()));
  if (const Index count = world_.sum(unknown_candidates); count > 0)
    warn(advice("`candidates`: {} are not among the items to rank, and are left out", count));
  const auto lacks_candidates = [&](const Named& subject) {
    return find_user(candidates, subject.key) == nullptr;
  };
  if (const Index count =
          request.candidates ? world_.sum(std::ranges::count_if(subjects, lacks_candidates)) : 0;
      count > 0)
    warn(advice("`candidates` has none for {} users, who get no list", count));
  return {world_.sum(std::ssize(subjects)), world_.sum(unknown)};
}

Coverage Recommender::recommend(const RecommendConfig& config, const ListRequest& request,
                                const ListSink& sink) {
  const Recipe recipe = recipe_for(config);
  const auto ask = [&](std::span<const User> users) {
    return queries_for(pointers_to(users), recipe, recipe.blend.sources, log_.items, &*network_);
  };
  InputRows rows;
  Coverage done = list(config, request, inputs(config).users(request.input, !recipe.keeps_seen, rows),
                       recipe.blend, ask, sink);
  done.rows = rows;
  return done;
}

Coverage Recommender::similar(const RecommendConfig& config, const ListRequest& request,
                              const ListSink& sink) {
  if (request.candidates) refuse("`candidates` are for users; limit similar items with `items`");
  const bool by_cosine = has(card_.recipe.blend.sources, ListSource::towers);
  if (!by_cosine && !trained_.keeps_neighbours())
    refuse("this model does not know which items are alike; train `model neighbours` or mf");
  const auto ask = [&](std::span<const Item> some) {
    Queries queries{.vectors = by_cosine ? network_->item_vectors(some) : Vectors()};
    for (const Item& item : some) {
      Query& query = queries.each.emplace_back();
      query.excluded = {item.key};
      if (const Index number = log_.items.number_of(item.key); number >= 0 && !by_cosine)
        query.leads = {packed(number, 1)};
    }
    return queries;
  };
  return list(config, request, inputs(config).items(request.input),
              alone(by_cosine ? ListSource::towers : ListSource::neighbours), ask, sink);
}

Coverage Recommender::user_vectors(const RecommendConfig& config, const Dataset& log,
                                   const VectorSink& sink) {
  require_vectors();
  InputRows rows;
  const std::vector<User> users = inputs(config).users(log, false, rows);
  return send_vectors(world_, users, network_->user_vectors(pointers_to(users)), sink);
}

Coverage Recommender::item_vectors(const RecommendConfig& config, const Dataset& items,
                                   const VectorSink& sink) {
  require_vectors();
  const std::vector<Item> listed = inputs(config).items(items);
  return send_vectors(world_, listed, network_->item_vectors(listed), sink);
}

Evaluation Recommender::evaluate(const RecommendConfig& config, const Dataset& later,
                                 std::map<Index, ListScores>* by_user) {
  if (!log_.has_histories)
    refuse(
        "this model was saved without histories, which an evaluation needs; train it again, or continue it "
        "on its whole log");
  if (!config.join->empty()) refuse("an evaluation takes the model as it was saved, and so no `join`");
  const std::vector<User> users = inputs(config).pairs(later, true);
  if (world_.sum(std::ssize(users)) == 0)
    refuse("no row to evaluate on has a user and an item that was taken");
  TrainConfig asked = trained_;
  asked.validation.top = config.top.value_or(*trained_.validation.top);
  const Recipe recipe = recipe_for(config);
  ListSources sources = sources_of(trained_, recipe.keeps_seen);
  if (!trained_.keeps_neighbours()) std::erase(sources, ListSource::neighbours);
  std::vector<ListScores> scores;
  const Evaluation evaluation = retrieval::evaluate(users, log_, recipe, sources, *network_, asked, &scores);
  for (std::size_t i = 0; by_user != nullptr && i < users.size(); ++i) (*by_user)[users[i].key] = scores[i];
  return evaluation;
}

}  // namespace shardgrad::retrieval
