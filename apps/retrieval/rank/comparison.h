#pragma once

#include "shardgrad/apps/retrieval/rank/recommender.h"
#include "shardgrad/apps/runs/estimate.h"

namespace shardgrad::retrieval {

/// Two models' lists for the same users. A change is the new figure minus the old.
struct Comparison {
  Evaluation old_model, new_model;
  Estimate recall_change, ndcg_change;
  double tolerance = 0;  ///< the share of the old figure by which the new one may be worse

  bool is_worse() const {
    return recall_change.high() < -tolerance * old_model.model.recall ||
           ndcg_change.high() < -tolerance * old_model.model.ndcg;
  }
};

/// A collective. Unless the configuration says otherwise, both lists are as long as the new model's.
Comparison compare(Recommender& old_model, Recommender& new_model, RecommendConfig config,
                   const Dataset& later);

Json json_of(const Comparison& comparison);

}  // namespace shardgrad::retrieval
