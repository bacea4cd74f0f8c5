#include "shardgrad/apps/retrieval/rank/ranker.h"

#include <cmath>

#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::retrieval {
namespace {

// The scores of so many queries and items stay in a core's cache.
constexpr Index kTileQueries = 192;
constexpr Index kTileItems = 256;
// No score of a source is below this, so that none is lost to underflow.
constexpr float kLeastScore = 1e-30F;

// Without a branch, so that it becomes vector code.
bool any_above(const float* scores, Index count, float bar) {
  int found = 0;
  for (Index i = 0; i < count; ++i) found |= scores[i] > bar ? 1 : 0;
  return found != 0;
}

// Gives the best `depth` of each source their ranks, and drops the candidates that none lists.
void rank_within_sources(Candidates& candidates, const ListSources& sources, Index depth) {
  for (const ListSource source : sources) {
    std::vector<std::pair<float, Candidate*>> order;
    for (Candidate& candidate : candidates) {
      if (candidate.score(source) > -HUGE_VALF) order.emplace_back(-candidate.score(source), &candidate);
    }
    std::ranges::sort(order);
    for (std::int32_t rank = 0; rank < std::min(depth, std::ssize(order)); ++rank)
      order[rank].second->ranks[static_cast<std::size_t>(source)] = rank;
  }
  std::erase_if(candidates,
                [](const Candidate& each) { return std::ranges::min(each.ranks) == Candidate::kUnlisted; });
}

}  // namespace

Query::Query(const User& user, const Recipe& recipe, const ListSources& sources, const Catalogue& items) {
  if (!recipe.keeps_seen) excluded = user.items();
  const bool needs_repeats = recipe.keeps_seen && has(sources, ListSource::repeat);
  if (!needs_repeats && !has(sources, ListSource::neighbours)) return;
  std::vector<TakenItem> taken = items_taken(user, recipe, recipe.half_lives.repeat);
  for (const TakenItem& item : needs_repeats ? taken : std::span<TakenItem>()) {
    repeated.push_back(item.key);
    repeats.insert(repeats.end(),
                   {packed(0, std::max(item.faded_weight, kLeastScore)), packed(0, item.weight)});
  }
  if (!has(sources, ListSource::neighbours)) return;
  constexpr std::size_t kMostLeads = 500;
  std::ranges::sort(taken, std::greater(), &TakenItem::last_event);
  for (std::size_t later = 0; later < std::min(taken.size(), kMostLeads); ++later) {
    const double weight =
        std::min(taken[later].weight, 1.0F) * fading(static_cast<double>(later), recipe.half_lives.reach);
    if (const Index number = items.number_of(taken[later].key); number >= 0 && weight > 1e-3)
      leads.push_back(packed(number, static_cast<float>(weight)));
  }
}

// A query as every rank sees it.
struct Ranker::Asked {
  const float* vector;  // null if the towers do not know its subject
  bool is_limited;
  std::span<const Index> excluded, only, leads, repeated, repeats, barred;
  Index depth;
  std::vector<Scored> by_product;
  Candidates found;

  bool excludes(Index key) const {
    return std::ranges::binary_search(excluded, key) || std::ranges::binary_search(barred, key);
  }
};

// The best of this rank's items so far: a heap with the worst on top.
class Ranker::Best {
 public:
  Best(const Asked& query, const Words& keys) : query_(&query), keys_(&keys) {}

  void offer(Index place, float score) {
    if (score < bar || query_->excludes((*keys_)[place])) return;
    const auto order = [](const Scored& each) { return std::pair(-each.score, each.place); };
    items.push_back({place, score});
    std::ranges::push_heap(items, {}, order);
    if (std::ssize(items) > query_->depth) {
      std::ranges::pop_heap(items, {}, order);
      items.pop_back();
    }
    if (std::ssize(items) == query_->depth) bar = items.front().score;
  }

  std::vector<Scored> items;
  float bar = -HUGE_VALF;

 private:
  const Asked* query_;
  const Words* keys_;
};

Ranker::Ranker(const KnownLog& log, const Catalogue& items, Vectors vectors)
    : log_(&log),
      items_(&items),
      places_(log.items.mine().size(), -1),
      vectors_(std::move(vectors)),
      tiles_(vectors_.values.size()) {
  const Index size = std::ssize(items.mine()), dim = vectors_.dim;
  for (Index place = 0; place < size; ++place) {
    keys_.push_back(items.mine()[place].key);
    const Index known = log.items.place_of(keys_.back());
    if (known >= 0) places_[known] = place;
    common_[0].push_back(known < 0 ? 0 : log.popularity[known]);
    common_[1].push_back(known < 0 ? 0 : log.trends[known]);
    const Index first = place - place % kTileItems, count = std::min(kTileItems, size - first);
    for (Index column = 0; column < dim; ++column)
      tiles_[first * dim + column * count + place - first] = vectors_.values[place * dim + column];
  }
  for (std::size_t source = 0; source < common_.size(); ++source) {
    common_order_[source].resize(size);
    std::iota(common_order_[source].begin(), common_order_[source].end(), 0);
    std::ranges::stable_sort(common_order_[source], std::greater(),
                             [&](Index place) { return common_[source][place]; });
  }
}

Index Ranker::queries_at_once(Index depth) const {
  constexpr Index kMostQueries = 16 * kTileQueries, kMostChoices = Index{1} << 18;
  return std::max<Index>(1, std::min(kMostQueries, kMostChoices / depth) / items_->world().size());
}

// Items come in the order of their keys, so one that only equals the bar loses the tie.
void Ranker::rank_by_product(std::span<Asked> queries) const {
  const Index dim = vectors_.dim;
  std::vector<std::pair<Asked*, Best>> asking;
  std::vector<float> vectors;
  for (Asked& query : queries) {
    if (query.vector == nullptr || query.is_limited) continue;
    asking.emplace_back(&query, Best(query, keys_));
    vectors.insert(vectors.end(), query.vector, query.vector + dim);
  }
  std::vector<float> scores(asking.size() * kTileItems);
  for (Index first = 0; first < std::ssize(keys_) && !asking.empty(); first += kTileItems) {
    const Index count = std::min(kTileItems, std::ssize(keys_) - first);
    multiply(Product<float>{std::ssize(asking),
                            dim,
                            count,
                            {vectors.data(), dim, 1},
                            {tiles_.data() + first * dim, count, 1},
                            scores.data()});
    const float* row = scores.data();
    for (auto& [query, best] : asking) {
      if (any_above(row, count, best.bar)) {
        for (Index i = 0; i < count; ++i) {
          if (row[i] > best.bar) best.offer(first + i, row[i]);
        }
      }
      row += count;
    }
  }
  for (auto& [query, best] : asking) query->by_product = std::move(best.items);
}

// `sums` has a zero for each place, before and after.
void Ranker::find_candidates(Asked& query, const ListSources& sources, std::vector<float>& sums) const {
  Words reached, places;
  for (const Index lead : query.leads) {
    for (const Index link : log_->links.from(number_in(lead))) {
      const Index place = places_[number_in(link)];
      if (place < 0) continue;
      if (sums[place] == 0) reached.push_back(place);
      sums[place] += std::max(float_in(lead) * float_in(link), kLeastScore);
    }
  }
  if (query.is_limited) {
    for (const Index key : query.only) {
      if (const Index place = items_->place_of(key); place >= 0 && !query.excludes(key))
        places.push_back(place);
    }
  } else {
    Best neighbours(query, keys_), repeats(query, keys_);
    for (const Index place : reached) neighbours.offer(place, sums[place]);
    for (std::size_t i = 0; i < query.repeated.size(); ++i) {
      if (const Index place = items_->place_of(query.repeated[i]); place >= 0)
        repeats.offer(place, float_in(query.repeats[2 * i]));
    }
    for (const std::vector<Scored>* some : {&neighbours.items, &repeats.items, &query.by_product})
      std::ranges::transform(*some, std::back_inserter(places), &Scored::place);
    for (const ListSource source : sources) {
      if (!is_common(source)) continue;
      const Index end = std::ssize(places) + query.depth;
      for (const Index place : common_order_[static_cast<std::size_t>(source)]) {
        if (std::ssize(places) == end) break;
        if (!query.excludes(keys_[place])) places.push_back(place);
      }
    }
  }
  sort_distinct(places);

  std::ranges::sort(query.by_product, {}, &Scored::place);
  auto listed = query.by_product.begin();
  for (const Index place : places) {
    Candidate& candidate = query.found.emplace_back(Candidate{keys_[place]});
    candidate.ranks.fill(Candidate::kUnlisted);
    float faded = -HUGE_VALF, towers = -HUGE_VALF;
    if (const auto repeat = std::ranges::lower_bound(query.repeated, candidate.key);
        repeat != query.repeated.end() && *repeat == candidate.key) {
      faded = float_in(query.repeats[2 * (repeat - query.repeated.begin())]);
      candidate.repeats = float_in(query.repeats[2 * (repeat - query.repeated.begin()) + 1]);
    }
    if (query.vector != nullptr)
      candidate.product =
          std::inner_product(query.vector, query.vector + vectors_.dim, vectors_.row(place).begin(), 0.0F);
    if (query.vector != nullptr && query.is_limited) towers = candidate.product;
    if (listed != query.by_product.end() && listed->place == place) towers = (listed++)->score;
    candidate.scores = {common_[0][place], common_[1][place], faded,
                        sums[place] > 0 ? sums[place] : -HUGE_VALF, towers};
  }
  for (const Index place : reached) sums[place] = 0;
}

std::vector<Candidates> Ranker::candidates(const Queries& queries, const ListSources& sources,
                                           Index depth) const {
  const Communicator& world = items_->world();
  Words mine;
  for (std::size_t i = 0; i < queries.each.size(); ++i) {
    const Query& query = queries.each[i];
    mine.insert(mine.end(),
                {queries.vectors.dim > 0 && queries.vectors.is_known[i] ? 1 : 0, query.only ? 1 : 0});
    const Words only = query.only.value_or(Words());
    for (const Words* list : {&query.excluded, &only, &query.leads, &query.repeated, &query.repeats})
      put_list(mine, *list);
  }
  const std::vector<Words> described = world.all_gather(std::move(mine));
  const std::vector<std::vector<float>> vectors = world.all_gather(queries.vectors.values);
  std::vector<Asked> asked;
  std::vector<int> askers;
  for (int rank = 0; rank < world.size(); ++rank) {
    Index row = 0;
    for (WordReader reader(described[rank]); !reader.done(); ++row) {
      const float* vector = reader.word() == 1 ? &vectors[rank][row * vectors_.dim] : nullptr;
      asked.push_back({vector, reader.word() == 1, reader.list(), reader.list(), reader.list(), reader.list(),
                       reader.list(), queries.barred, depth});
      askers.push_back(rank);
    }
  }
  const Index count = std::ssize(asked);
  world.together([&] {
    parallel_for((count + kTileQueries - 1) / kTileQueries, [&](Index tile) {
      const Index first = tile * kTileQueries;
      const std::span<Asked> some = std::span(asked).subspan(first, std::min(kTileQueries, count - first));
      rank_by_product(some);
      std::vector<float> sums(keys_.size());
      for (Asked& query : some) find_candidates(query, sources, sums);
    });
  });

  std::vector<Words> sizes(world.size());
  std::vector<Candidates> outgoing(world.size()), incoming, all(queries.each.size());
  for (Index i = 0; i < count; ++i) {
    sizes[askers[i]].push_back(std::ssize(asked[i].found));
    std::ranges::copy(std::exchange(asked[i].found, {}), std::back_inserter(outgoing[askers[i]]));
  }
  sizes = deliver(std::move(sizes), world);
  world.all_to_all(outgoing, incoming);
  for (int rank = 0; rank < world.size(); ++rank) {
    auto next = incoming[rank].begin();
    for (std::size_t i = 0; i < all.size(); next += sizes[rank][i++])
      all[i].insert(all[i].end(), next, next + sizes[rank][i]);
  }
  parallel_for(std::ssize(all), [&](Index i) { rank_within_sources(all[i], sources, depth); });
  return all;
}

}  // namespace shardgrad::retrieval
