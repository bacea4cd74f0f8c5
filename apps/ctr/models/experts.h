#pragma once

#include "shardgrad/apps/ctr/model.h"

namespace shardgrad::ctr {

/// Weighs the results of some experts by a softmax of its own.
struct ExpertGate {
  Dense logits;

  ExpertGate(const Scope& vars, Index inputs, Index experts) : logits(vars, inputs, experts) {}

  Var operator()(const Var& input, const std::vector<Var>& results) const {
    const std::vector<Var> weights = split(softmax(logits(input)), 1);
    Var mixed = weights[0] * results[0];
    for (std::size_t i = 1; i < results.size(); ++i) mixed = mixed + weights[i] * results[i];
    return mixed;
  }
};

/// Towers of one shape, named 0, 1, 2...
struct Experts {
  std::vector<Mlp> towers;

  Experts(const Scope& vars, Index count, const std::vector<Index>& sizes, double dropout) {
    for (Index i = 0; i < count; ++i)
      towers.emplace_back(vars / std::to_string(i), sizes,
                          MlpOptions{.dropout = dropout, .last = Activation::relu});
  }

  /// Their results, after `others`.
  std::vector<Var> operator()(const Var& input, std::vector<Var> others = {}) const {
    for (const Mlp& tower : towers) others.push_back(tower(input));
    return others;
  }
};

/// Of --hidden, the experts take all widths but the last, which is for each task's own tower.
struct ExpertSizes {
  std::vector<Index> experts, tower;

  ExpertSizes(const Settings& settings, Index inputs) : experts(settings.tower(inputs)) {
    if (experts.size() > 2) {
      tower.push_back(experts.back());
      experts.pop_back();
    }
    tower.insert(tower.begin(), experts.back());
  }

  std::vector<Index> tower_to(Index outputs) const {
    return Settings{.hidden = {tower.begin() + 1, tower.end()}}.tower(tower.front(), outputs);
  }
};

}  // namespace shardgrad::ctr
