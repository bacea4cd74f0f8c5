#pragma once

#include "shardgrad/apps/ctr/models/history_model.h"
#include "shardgrad/dist/attention.h"

namespace shardgrad::ctr {

/// A transformer block over the candidate and then the earlier entries, the newest first.
struct TransformerReading {
  static constexpr Index kUsualLongest = 50;

  Embedding earlier, candidate;
  Index longest;
  Variable positions;
  TransformerBlock block;

  TransformerReading(const Scope& vars, const Embedding& vectors, const Schema::History& history,
                     const Settings& settings, Index heads)
      : earlier(vectors.with(history.lists)),
        candidate(vectors.with(history.candidates)),
        longest(history.longest > 0 ? history.longest : kUsualLongest),
        positions(vars.variable("positions", {1 + longest, earlier.width()},
                                {.initializer = init::uniform(-0.02, 0.02)})),
        block(vars / "block", earlier.width(),
              {.heads = heads, .hidden = 2 * earlier.width(), .dropout = settings.dropout}) {}

  Index width() const { return 3 * earlier.width(); }

  Var operator()(const Block& x) const {
    const auto [entries, mask] = earlier.sequence(x, {.longest = longest, .newest_first = true});
    const Var query = candidate.flat(x);
    const Var tokens = concat({reshape(query, {x.size(), 1, earlier.width()}), entries}, 1);
    const Var present = concat({Tensor::full({x.size(), 1}, 1), mask}, 1);
    const Var mixed = block(tokens + slice(positions, 0, 0, tokens.shape()[1]), {.present = present.value()});
    const Var shares = reshape(present / sum(present, {1}, true), {x.size(), -1, 1});
    const Var answer = flatten(slice(mixed, 1, 0, 1));
    return concat({answer, sum(mixed * shares, {1}), query * answer}, 1);
  }
};

/// The Behavior Sequence Transformer (Chen et al., 2019).
using BehaviorSequenceTransformer = HistoryModel<TransformerReading>;

}  // namespace shardgrad::ctr
