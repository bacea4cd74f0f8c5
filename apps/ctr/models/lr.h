#pragma once

#include "shardgrad/apps/ctr/model.h"

namespace shardgrad::ctr {

/// Logistic regression: a weight for each value of each field, and one for each numeric feature.
struct LogisticRegression {
  Embedding weights;
  Dense linear;

  LogisticRegression(const Scope& vars, const Schema& schema)
      : weights(vars / "embedding", schema.categorical() + schema.crosses(),
                {.dim = schema.output_width(), .initializer = 0}),
        linear(vars / "linear", schema.numeric_width(), schema.output_width(),
               {.initializer = 0, .initial_bias = schema.base_output()}) {}

  Var operator()(const Block& x) const { return weights.sum(x) + linear(x.numeric()); }
};

}  // namespace shardgrad::ctr
