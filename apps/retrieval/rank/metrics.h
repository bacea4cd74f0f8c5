#pragma once

#include <deque>

#include "shardgrad/apps/retrieval/rank/blend.h"

namespace shardgrad::retrieval {

/// What a model is told of a user, and what it should find.
struct Probe {
  const User* user;
  Words wanted;  ///< sorted keys
};

/// The `later` users as the log knows them. One that it lacks is copied to `newcomers`, without its events.
std::vector<Probe> probes_for(const std::vector<User>& later, const KnownLog& log,
                              std::deque<User>& newcomers);

/// At `top`, as means over users; docs/recommending.md defines them.
struct Metrics {
  Index users = 0;
  Index unknown_users = 0;  ///< who got the common list, since the model knows nothing of them
  double recall = 0, ndcg = 0, mrr = 0, coverage = 0;
  Index new_users = 0;  ///< who have no history
  double new_recall = 0, new_ndcg = 0, known_recall = 0, known_ndcg = 0;
};

/// Of one user's list.
struct ListScores {
  double recall = 0, ndcg = 0, mrr = 0;
};

/// Lists from one log. What it is given must outlive it. Every function is a collective, in which each rank
/// passes its own probes.
class Judge {
 public:
  /// `network` may be null if no blend will have the towers.
  Judge(const KnownLog& log, const Recipe& recipe, Network* network, Index top);

  void for_each(std::span<const Probe> probes, const ListSources& sources, Index depth,
                const std::function<void(Index first, std::vector<Candidates>)>& take) const;
  /// For each blend. `by_probe` gets the first one's scores.
  std::vector<Metrics> measure(std::span<const Probe> probes, std::span<const Blend> blends,
                               std::vector<ListScores>* by_probe = nullptr) const;

 private:
  const Recipe* recipe_;
  Network* network_;
  Index top_;
  Ranker ranker_;
};

/// Of a model and of its sources alone, for the same users.
struct Evaluation {
  Index top = 0;
  Metrics model;
  std::vector<std::pair<std::string, Metrics>> sources;

  /// By Recall, among those that need no gradient.
  const std::pair<std::string, Metrics>& best_counted() const;
};

/// A collective that scores the recipe's lists, and those of `sources`, by what the users took `later`.
Evaluation evaluate(const std::vector<User>& later, const KnownLog& log, const Recipe& recipe,
                    const ListSources& sources, Network& network, const TrainConfig& config,
                    std::vector<ListScores>* by_user = nullptr);

/// Whether so few of some ids are known that they are probably spelled in another way.
inline bool mostly_unknown(Index unknown, Index all) { return all >= 20 && 20 * unknown > 19 * all; }

/// A collective. People take some things again and again, such as songs and groceries.
void warn_of_repeats(std::span<const Probe> probes, const Communicator& world);

/// Those that a run reports. The common ones come first.
ListSources sources_of(const TrainConfig& config, bool keeps_seen);
/// That source's own list.
Blend alone(ListSource source);
Json json_of(const Evaluation& evaluation);

}  // namespace shardgrad::retrieval
