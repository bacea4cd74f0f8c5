#include "shardgrad/apps/retrieval/rank/metrics.h"

#include <cmath>

#include "shardgrad/apps/retrieval/rank/ranker.h"
#include "shardgrad/core/base/exact_sum.h"

namespace shardgrad::retrieval {
namespace {

double gain_at(Index place) { return 1 / std::log2(static_cast<double>(place + 2)); }

struct MetricSums {
  ExactSum recall, ndcg, mrr;

  void add(const Ranking& ranking, std::span<const Index> wanted_rows, Index top) {
    std::vector<Index> wanted(wanted_rows.begin(), wanted_rows.end());
    std::ranges::sort(wanted);
    wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());

    double hits = 0, gain = 0, best_gain = 0;
    for (Index place = 0; place < std::ssize(ranking); ++place) {
      if (!std::ranges::binary_search(wanted, ranking[place].key)) continue;
      if (hits == 0) mrr.add(1 / static_cast<double>(place + 1));
      hits += 1;
      gain += gain_at(place);
    }
    for (Index place = 0; place < std::min(top, std::ssize(wanted)); ++place) best_gain += gain_at(place);
    recall.add(hits / static_cast<double>(wanted.size()));
    ndcg.add(gain / best_gain);
  }
};

}  // namespace

Metrics measure(Network* network, const Catalogue& items, const std::vector<Index>& counts,
                std::span<const Probe> probes, const TrainConfig::Validation& settings) {
  const Communicator& world = items.world();
  const Index top = *settings.top;
  const Ranker ranker(items, network == nullptr ? Vectors() : network->item_vectors(items.mine()), counts);
  MetricSums sums;
  Index unknown = 0;
  std::vector<Index> times_chosen(counts.size());

  in_pieces(world, std::ssize(probes), ranker.queries_at_once(top), [&](Index first, Index size) {
    Queries queries{.vectors = {.is_known = std::vector<bool>(size)}};
    std::vector<Subject> subjects;
    for (const Probe& probe : probes.subspan(first, size)) {
      queries.excluded.push_back(*settings.keep_seen ? std::span<const Index>() : probe.seen);
      if (network != nullptr) subjects.push_back(network->subject_of(*probe.user, probe.seen));
    }
    if (network != nullptr) queries.vectors = network->user_vectors(subjects);
    unknown += std::count(queries.vectors.is_known.begin(), queries.vectors.is_known.end(), false);

    const std::vector<Ranking> rankings = ranker.best(queries, top);
    std::vector<Index> chosen;
    for (Index i = 0; i < size; ++i) {
      sums.add(rankings[i], probes[first + i].wanted, top);
      std::ranges::transform(rankings[i], std::back_inserter(chosen), &Choice::key);
    }
    items.tally(chosen, times_chosen);
  });

  const Index users = world.sum(std::ssize(probes));
  const auto mean = [&](ExactSum& sum) {
    world.sum(sum.words());
    return sum.value() / static_cast<double>(std::max<Index>(1, users));
  };
  const Index covered = world.sum(std::ssize(times_chosen) - std::ranges::count(times_chosen, 0));
  return {
      users,           world.sum(unknown), mean(sums.recall),
      mean(sums.ndcg), mean(sums.mrr),     static_cast<double>(covered) / static_cast<double>(items.size())};
}

}  // namespace shardgrad::retrieval
