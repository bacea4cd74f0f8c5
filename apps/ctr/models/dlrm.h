#pragma once

#include "shardgrad/apps/ctr/model.h"

namespace shardgrad::ctr {

/// DLRM (Naumov et al., 2019): a bottom tower makes the numeric features one more vector, and a top one reads
/// all dot products.
struct Dlrm {
  Embedding vectors;
  Mlp bottom;
  Mlp top;

  Dlrm(const Scope& vars, const Schema& schema, const Settings& settings)
      : vectors(vars / "embedding", schema.categorical() + schema.crosses(),
                {.initializer = init::uniform()}),
        // Without numbers the bottom vector is its bias, which ReLU would hold at zero for good.
        bottom(vars / "bottom", {schema.numeric_width(), 512, 256, 64, settings.dim},
               {.last = Activation::relu, .last_bias = schema.numeric_width() == 0 ? 0.25 : 0}),
        top(vars / "top",
            settings.tower(settings.dim + vectors.fields() * (vectors.fields() + 1) / 2,
                           schema.output_width()),
            {.dropout = settings.dropout, .last_bias = schema.base_output()}) {}

  Var operator()(const Block& x) const {
    const Var dense = bottom(x.numeric());
    const Var all = concat({reshape(dense, {x.size(), 1, vectors.dim()}), vectors(x)}, 1);
    return top(concat({dense, dot_interaction(all)}, 1));
  }
};

}  // namespace shardgrad::ctr
