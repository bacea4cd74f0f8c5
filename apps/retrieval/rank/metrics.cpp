#include "shardgrad/apps/retrieval/rank/metrics.h"

#include <cmath>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::retrieval {
namespace {

double gain_at(Index place) { return 1 / std::log2(static_cast<double>(place + 2)); }

ListScores scores_of(const Ranking& ranking, const Words& wanted, Index top) {
  ListScores scores;
  double hits = 0, gain = 0, best_gain = 0;
  for (Index place = 0; place < std::ssize(ranking); ++place) {
    if (!std::ranges::binary_search(wanted, ranking[place].key)) continue;
    if (hits == 0) scores.mrr = 1 / static_cast<double>(place + 1);
    hits += 1;
    gain += gain_at(place);
  }
  for (Index place = 0; place < std::min(top, std::ssize(wanted)); ++place) best_gain += gain_at(place);
  return {hits / static_cast<double>(wanted.size()), gain / best_gain, scores.mrr};
}

// Of one blend.
class MetricSums {
 public:
  explicit MetricSums(const Catalogue& items) : items_(&items), is_unlisted_(items.size(), 1) {}

  void add(const Ranking& ranking, const ListScores& scores, bool is_new, bool is_unknown) {
    ++users_[is_new ? 1 : 0];
    recall_[is_new ? 1 : 0].add(scores.recall);
    ndcg_[is_new ? 1 : 0].add(scores.ndcg);
    mrr_.add(scores.mrr);
    unknown_ += is_unknown ? 1 : 0;
    for (const Choice& choice : ranking) is_unlisted_[items_->number_of(choice.key)] = 0;
  }

  // A collective, to be called once.
  Metrics merged() {
    const Communicator& world = items_->world();
    world.sum(users_);
    world.min(is_unlisted_);
    for (ExactSum* sum : {&recall_[0], &recall_[1], &ndcg_[0], &ndcg_[1], &mrr_}) world.sum(sum->words());
    const auto mean = [](double sum, Index count) {
      return sum / static_cast<double>(std::max<Index>(1, count));
    };
    const Index users = users_[0] + users_[1];
    return {users,
            world.sum(unknown_),
            mean(recall_[0].value() + recall_[1].value(), users),
            mean(ndcg_[0].value() + ndcg_[1].value(), users),
            mean(mrr_.value(), users),
            mean(static_cast<double>(std::ranges::count(is_unlisted_, 0)), items_->size()),
            users_[1],
            mean(recall_[1].value(), users_[1]),
            mean(ndcg_[1].value(), users_[1]),
            mean(recall_[0].value(), users_[0]),
            mean(ndcg_[0].value(), users_[0])};
  }

 private:
  const Catalogue* items_;
  Words is_unlisted_;
  // Of known users, and of new ones.
  std::array<Index, 2> users_{};
  std::array<ExactSum, 2> recall_, ndcg_;
  ExactSum mrr_;
  Index unknown_ = 0;
};

Json figures_in(const Metrics& metrics) {
  Json json{{"recall", metrics.recall},
            {"ndcg", metrics.ndcg},
            {"mrr", metrics.mrr},
            {"coverage", metrics.coverage}};
  const auto group = [](Index users, double recall, double ndcg) {
    return Json{{"users", users},
                {"recall", users > 0 ? Json(recall) : Json()},
                {"ndcg", users > 0 ? Json(ndcg) : Json()}};
  };
  json["known"] = group(metrics.users - metrics.new_users, metrics.known_recall, metrics.known_ndcg);
  json["new"] = group(metrics.new_users, metrics.new_recall, metrics.new_ndcg);
  return json;
}

}  // namespace

void warn_of_repeats(std::span<const Probe> probes, const Communicator& world) {
  Index wanted = 0, repeats = 0;
  for (const Probe& probe : probes) {
    const Words seen = probe.user->items();
    wanted += std::ssize(probe.wanted);
    for (const Index item : probe.wanted) repeats += std::ranges::binary_search(seen, item) ? 1 : 0;
  }
  if (const Index percent = 100 * world.sum(repeats) / world.sum(wanted); percent >= 25)
    warn(advice(
        "{}% of the items to find are ones that their user has seen, and so count as missed; to rank such "
        "items too, pass `keep_seen`",
        percent));
}

std::vector<Probe> probes_for(const std::vector<User>& later, const KnownLog& log,
                              std::deque<User>& newcomers) {
  std::vector<Probe> probes;
  for (const User& user : later) {
    const User* known = find_user(log.users, user.key);
    if (known == nullptr) known = &newcomers.emplace_back(User{.key = user.key, .features = user.features});
    probes.push_back({known, user.items()});
  }
  return probes;
}

Judge::Judge(const KnownLog& log, const Recipe& recipe, Network* network, Index top)
    : recipe_(&recipe),
      network_(network),
      top_(top),
      ranker_(log, log.items, network == nullptr ? Vectors() : network->item_vectors(log.items.mine())) {}

void Judge::for_each(std::span<const Probe> probes, const ListSources& sources, Index depth,
                     const std::function<void(Index, std::vector<Candidates>)>& take) const {
  const Catalogue& items = ranker_.items();
  in_pieces(items.world(), std::ssize(probes), ranker_.queries_at_once(depth), [&](Index first, Index size) {
    std::vector<const User*> users(size);
    std::ranges::transform(probes.subspan(first, size), users.begin(), &Probe::user);
    take(first, ranker_.candidates(queries_for(users, *recipe_, sources, items, network_), sources, depth));
  });
}

std::vector<Metrics> Judge::measure(std::span<const Probe> probes, std::span<const Blend> blends,
                                    std::vector<ListScores>* by_probe) const {
  ListSources sources;
  for (const Blend& blend : blends)
    std::ranges::copy_if(blend.sources, std::back_inserter(sources),
                         [&](ListSource each) { return !has(sources, each); });
  std::vector<MetricSums> sums(blends.size(), MetricSums(ranker_.items()));
  for_each(probes, sources, depth_for(blends, top_), [&](Index first, const std::vector<Candidates>& found) {
    std::vector<std::vector<Features>> features(found.size());
    parallel_for(std::ssize(found), [&](Index i) { features[i] = features_of(found[i]); });
    parallel_for(std::ssize(blends), [&](Index b) {
      for (std::size_t i = 0; i < found.size(); ++i) {
        const Probe& probe = probes[first + i];
        const Ranking ranking = ranking_by(blends[b], found[i], features[i], top_);
        const ListScores scores = scores_of(ranking, probe.wanted, top_);
        sums[b].add(ranking, scores, probe.user->events.empty(),
                    is_unknown(*probe.user, found[i], blends[b], ranker_.items()));
        if (b == 0 && by_probe != nullptr) by_probe->push_back(scores);
      }
    });
  });
  std::vector<Metrics> all;
  for (MetricSums& each : sums) all.push_back(each.merged());
  return all;
}

ListSources sources_of(const TrainConfig& config, bool keeps_seen) {
  ListSources sources{ListSource::popular, ListSource::trending};
  if (keeps_seen) sources.push_back(ListSource::repeat);
  sources.push_back(ListSource::neighbours);
  if (config.has_towers()) sources.push_back(ListSource::towers);
  return sources;
}

Blend alone(ListSource source) {
  return {is_common(source) ? ListSources{source} : ListSources{source, ListSource::trending}};
}

Evaluation evaluate(const std::vector<User>& later, const KnownLog& log, const Recipe& recipe,
                    const ListSources& sources, Network& network, const TrainConfig& config,
                    std::vector<ListScores>* by_user) {
  const Communicator& world = log.items.world();
  std::deque<User> newcomers;
  const std::vector<Probe> probes = probes_for(later, log, newcomers);
  if (!recipe.keeps_seen) warn_of_repeats(probes, world);
  std::vector<Blend> blends{recipe.blend};
  std::ranges::transform(sources, std::back_inserter(blends), alone);
  const Index top = *config.validation.top;
  const std::vector<Metrics> all = Judge(log, recipe, &network, top).measure(probes, blends, by_user);
  Evaluation evaluation{top, all[0]};
  for (std::size_t i = 0; i < sources.size(); ++i)
    evaluation.sources.emplace_back(name_of(sources[i], config), all[i + 1]);
  if (mostly_unknown(all[0].unknown_users, all[0].users))
    warn(fmt::format(
        "{} of the {} users to evaluate are unknown to the model, so the figures are those of the list for "
        "new users; check how ids are spelled, or give sessions' first rows to training",
        all[0].unknown_users, all[0].users));
  return evaluation;
}

const std::pair<std::string, Metrics>& Evaluation::best_counted() const {
  return *std::ranges::max_element(sources, {}, [](const auto& source) {
    return is_one_of(source.first, {"mf", "two_tower", "sasrec"}) ? -1 : source.second.recall;
  });
}

Json json_of(const Evaluation& evaluation) {
  Json json = figures_in(evaluation.model);
  json["top"] = evaluation.top;
  json["users"] = evaluation.model.users;
  json["unknown_users"] = evaluation.model.unknown_users;
  for (const auto& [name, metrics] : evaluation.sources) json[name] = figures_in(metrics);
  return json;
}

}  // namespace shardgrad::retrieval
