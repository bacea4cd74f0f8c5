#pragma once

#include "shardgrad/apps/ctr/models/fm.h"

namespace shardgrad::ctr {

/// DeepFM (Guo et al., 2017): a factorisation machine, and a tower over the same factors.
struct DeepFm {
  FactorizationMachine fm;
  Mlp tower;

  DeepFm(const Scope& vars, const Schema& schema, const Settings& settings)
      : fm(vars, schema),
        tower(vars / "tower", settings.tower(fm.factors.width() + schema.numeric_width(), 1),
              {.dropout = settings.dropout}) {}

  Var operator()(const Block& x) const {
    const Var vectors = fm.factors(x);
    const Var shallow = fm.logit(x, vectors);
    return shallow + tower(concat({flatten(vectors), x.numeric()}, 1));
  }
};

}  // namespace shardgrad::ctr
