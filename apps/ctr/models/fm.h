#pragma once

#include "shardgrad/apps/ctr/model.h"
#include "shardgrad/core/error.h"

namespace shardgrad::ctr {

/// A factorisation machine (Rendle, 2010). A table row is the factors, and then the linear weight.
struct FactorizationMachine {
  Embedding factors;
  Dense linear;

  FactorizationMachine(const Scope& vars, const Schema& schema)
      : factors(vars / "embedding", schema.categorical() + schema.crosses(), {.linear = true}),
        linear(vars / "linear", schema.numeric_width(), 1,
               {.initializer = 0, .initial_bias = schema.base_output()}) {
    if (schema.output_width() > 1)
      fail<InputError>("the models fm and deepfm cannot tell several classes apart; take tabular or dcn_v2");
  }

  Var logit(const Block& x, const Var& vectors) const {
    return factors.linear(x) + linear(x.numeric()) + fm_interaction(vectors);
  }
  Var operator()(const Block& x) const { return logit(x, factors(x)); }
};

}  // namespace shardgrad::ctr
