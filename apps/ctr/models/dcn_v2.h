#pragma once

#include "shardgrad/apps/ctr/model.h"

namespace shardgrad::ctr {

/// DCN-V2 (Wang et al., 2021) in its parallel form: full-rank cross layers beside a tower.
struct DcnV2 {
  Embedding vectors;
  Index width;
  std::vector<std::pair<Variable, Variable>> cross;
  Mlp tower;
  Dense head;

  DcnV2(const Scope& vars, const Schema& schema, const Settings& settings, Index cross_layers)
      : vectors(vars / "embedding", schema.categorical() + schema.crosses(), {.keeps_widths = true}),
        width(vectors.width() + schema.numeric_width()),
        tower(vars / "tower", settings.tower(width), {.dropout = settings.dropout, .last = Activation::relu}),
        head(vars / "head", width + settings.hidden.back(), schema.output_width(),
             {.initial_bias = schema.base_output()}) {
    for (Index i = 0; i < cross_layers; ++i) {
      const Scope layer = vars / "cross" / std::to_string(i);
      // From zero: random weights would start a polynomial that large inputs blow up.
      const Variable weights = layer.variable("weights", {width, width});
      cross.emplace_back(weights, layer.variable("bias", {width}));
    }
  }

  Var operator()(const Block& x) const {
    const Var first = concat({vectors.flat(x), x.numeric()}, 1);
    Var crossed = first;
    for (const auto& [weights, bias] : cross) crossed = cross_interaction(first, crossed, weights, bias);
    return head(concat({crossed, tower(first)}, 1));
  }
};

}  // namespace shardgrad::ctr
