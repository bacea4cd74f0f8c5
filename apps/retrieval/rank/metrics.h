#pragma once

#include "shardgrad/apps/retrieval/model/network.h"

namespace shardgrad::retrieval {

/// A user, what the model is told of them, and what it should find.
struct Probe {
  const User* user;
  std::span<const Index> seen, wanted;
};

/// At `top`, as means over users; docs/recommending.md defines them.
struct Metrics {
  Index users = 0;
  Index unknown_users = 0;  ///< who got popular items
  double recall = 0, ndcg = 0, mrr = 0, coverage = 0;
};

/// A collective, in which each rank passes its own probes. `counts` are those of `items.mine()`. Without a
/// network it measures the popular items.
Metrics measure(Network* network, const Catalogue& items, const std::vector<Index>& counts,
                std::span<const Probe> probes, const TrainConfig::Validation& settings);

}  // namespace shardgrad::retrieval
