#include "shardgrad/apps/retrieval/rank/comparison.h"

#include "shardgrad/core/base/advice.h"

namespace shardgrad::retrieval {

Comparison compare(Recommender& old_model, Recommender& new_model, RecommendConfig config,
                   const Dataset& later) {
  const Communicator& world = new_model.items().world();
  config.top = config.top.value_or(*new_model.trained().validation.top);
  std::map<Index, ListScores> before, after;
  Comparison result{old_model.evaluate(config, later, &before), new_model.evaluate(config, later, &after)};
  RowMean recall, ndcg;
  for (const auto& [user, scores] : after) {
    if (!before.contains(user)) continue;
    recall.add(scores.recall - before[user].recall, 1);
    ndcg.add(scores.ndcg - before[user].ndcg, 1);
  }
  recall.merge(world);
  ndcg.merge(world);
  if (recall.rows() == 0)
    refuse("the two models read no user of these rows alike; check their `user` and `label`");
  result.recall_change = recall.estimate();
  result.ndcg_change = ndcg.estimate();
  return result;
}

Json json_of(const Comparison& comparison) {
  return {{"worse", comparison.is_worse()},
          {"users", comparison.new_model.model.users},
          {"old", json_of(comparison.old_model)},
          {"new", json_of(comparison.new_model)},
          {"difference",
           {{"recall", json_of(comparison.recall_change)}, {"ndcg", json_of(comparison.ndcg_change)}}}};
}

}  // namespace shardgrad::retrieval
