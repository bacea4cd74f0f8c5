#pragma once

#include "shardgrad/apps/ctr/models/history_model.h"

namespace shardgrad::ctr {

/// The candidate weighs each earlier entry through a small tower. The weights are not normalised, so that
/// their sum shows how strong the interest is.
struct InterestReading {
  Embedding earlier, candidate;
  Mlp attention;

  InterestReading(const Scope& vars, const Embedding& vectors, const Schema::History& history,
                  const Settings& /*settings*/)
      : earlier(vectors.with(history.lists)),
        candidate(vectors.with(history.candidates)),
        attention(vars / "attention", {3 * earlier.width(), 32, 1}) {}

  Index width() const { return 3 * earlier.width(); }

  Var operator()(const Block& x) const {
    const Embedding::Entries entries = earlier.entries(x);
    const Var query = candidate.flat(x);
    const Var asking = gather(query, entries.examples);
    const Var product = asking * entries.vectors;
    // The cosine lets like entries count from the first step on.
    const Var weights =
        attention(concat({product, abs(asking - entries.vectors), entries.vectors}, 1)) +
        sum(gather(l2_normalize(query, 0.01), entries.examples) * l2_normalize(entries.vectors, 0.01), {1},
            true);
    const Var interest =
        pool_bags(entries.vectors, entries.splits, reshape(weights, {entries.splits.back()}), Combiner::sum);
    return concat({query, interest, query * interest}, 1);
  }
};

/// The Deep Interest Network (Zhou et al., 2018).
using DeepInterestNetwork = HistoryModel<InterestReading>;

}  // namespace shardgrad::ctr
