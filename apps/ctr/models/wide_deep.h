#pragma once

#include "shardgrad/apps/ctr/model.h"

namespace shardgrad::ctr {

/// Wide & Deep (Cheng et al., 2016): a linear model over fields and their crosses, plus a tower.
struct WideAndDeep {
  Embedding vectors;
  Embedding crosses;
  Dense linear;
  Mlp tower;

  /// Without --cross: all pairs of up to eight fields, and else each field with the next.
  static Fields crosses_of(const Schema& schema) {
    Fields chosen = schema.crosses();
    if (chosen.size() > 0) return chosen;
    const std::vector<std::string> names = schema.single_valued().names();
    for (std::size_t i = 0; i < names.size(); ++i) {
      for (std::size_t j = i + 1; j < names.size() && (j == i + 1 || names.size() <= 8); ++j)
        chosen += schema.cross({names[i], names[j]});
    }
    return chosen;
  }

  WideAndDeep(const Scope& vars, const Schema& schema, const Settings& settings)
      : vectors(vars / "embedding", schema.categorical(), {.linear = true, .keeps_widths = true}),
        crosses(vars / "crosses", crosses_of(schema), {.dim = schema.output_width(), .initializer = 0}),
        linear(vars / "linear", schema.numeric_width(), schema.output_width(),
               {.initializer = 0, .initial_bias = schema.base_output()}),
        tower(vars / "tower", settings.tower(vectors.width() + schema.numeric_width(), schema.output_width()),
              {.dropout = settings.dropout}) {}

  Var operator()(const Block& x) const {
    const Var wide = vectors.linear(x) + crosses.sum(x) + linear(x.numeric());
    return wide + tower(concat({vectors.flat(x), x.numeric()}, 1));
  }
};

}  // namespace shardgrad::ctr
