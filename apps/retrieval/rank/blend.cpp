#include "shardgrad/apps/retrieval/rank/blend.h"

#include "shardgrad/core/kernels/plain_math.h"

namespace shardgrad::retrieval {

std::vector<Features> features_of(const Candidates& candidates) {
  using enum ListSource;
  // Scores of neighbours and towers compare only within one user, so they are taken beside that user's best.
  float best_neighbour = 1, best_product = 0;
  for (const Candidate& each : candidates) {
    if (each.rank(neighbours) == 0) best_neighbour = each.score(neighbours);
    if (each.rank(towers) == 0) best_product = each.product;
  }
  std::vector<Features> all;
  all.reserve(candidates.size());
  for (const Candidate& each : candidates) {
    const float nearness = std::max(0.0F, each.score(neighbours)) / best_neighbour,
                lag = each.product - best_product;
    all.push_back({plain::log(each.score(popular) + 0.3F), plain::log(each.score(trending) + 0.3F),
                   plain::log(std::max(0.0F, each.score(repeat)) + 0.03F), plain::log(each.repeats + 0.03F),
                   plain::log(nearness + 0.03F), nearness, lag, plain::exp(lag)});
  }
  return all;
}

std::optional<ListSource> listed_by(const Candidate& candidate, const ListSources& sources) {
  const ListSource best =
      std::ranges::min(sources, {}, [&](ListSource source) { return candidate.rank(source); });
  return candidate.rank(best) == Candidate::kUnlisted ? std::nullopt : std::optional(best);
}

bool is_personal(const Candidates& candidates, const ListSources& sources) {
  return std::ranges::any_of(sources, [&](ListSource source) {
    return !is_common(source) &&
           std::ranges::any_of(candidates, [&](const Candidate& each) { return each.rank(source) == 0; });
  });
}

bool is_unknown(const User& user, const Candidates& candidates, const Blend& blend, const Catalogue& items) {
  if (is_personal(candidates, blend.sources)) return false;
  if (blend.sources.front() == ListSource::towers && !candidates.empty()) return true;
  return std::ranges::none_of(user.events,
                              [&](const Event& event) { return items.number_of(event.item) >= 0; });
}

Index depth_for(std::span<const Blend> blends, Index top) {
  const bool weighs = std::ranges::any_of(blends, [](const Blend& blend) { return !blend.weights.empty(); });
  return weighs ? std::max(top, kLeastDepth) : top;
}

Ranking ranking_by(const Blend& blend, const Candidates& candidates, std::span<const Features> features,
                   Index top) {
  const ListSource first = blend.sources.front(), last = blend.sources.back();
  const bool is_own = is_personal(candidates, blend.sources);
  Ranking ranking;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const Candidate& each = candidates[i];
    if (!is_own) {
      if (each.rank(last) < top) ranking.push_back({each.key, each.score(last), last});
    } else if (!blend.weights.empty()) {
      if (const std::optional<ListSource> source = listed_by(each, blend.sources))
        ranking.push_back(
            {each.key,
             std::inner_product(blend.weights.begin(), blend.weights.end(), features[i].begin(), 0.0F),
             *source});
    } else if (each.rank(first) < top) {
      ranking.push_back({each.key, each.score(first), first});
    } else if (each.rank(last) < top && first != ListSource::towers) {
      // Below zero, and so below all counted scores.
      ranking.push_back({each.key, -1 / (1 + each.score(last)), last});
    }
  }
  const auto end = ranking.begin() + std::min(std::ssize(ranking), top);
  std::ranges::partial_sort(ranking, end, {},
                            [](const Choice& each) { return std::pair(-each.score, each.key); });
  ranking.erase(end, ranking.end());
  return ranking;
}

Queries queries_for(std::span<const User* const> users, const Recipe& recipe, const ListSources& sources,
                    const Catalogue& items, Network* network) {
  Queries queries;
  for (const User* user : users) queries.each.emplace_back(*user, recipe, sources, items);
  if (has(sources, ListSource::towers)) queries.vectors = network->user_vectors(users);
  return queries;
}

}  // namespace shardgrad::retrieval
