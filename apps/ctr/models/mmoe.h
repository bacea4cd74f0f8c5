#pragma once

#include "shardgrad/apps/ctr/models/experts.h"

namespace shardgrad::ctr {

/// The Multi-gate Mixture of Experts (Ma et al., 2018): each task mixes the same experts in its own way.
struct MixtureOfExperts {
  struct Head {
    std::string column;
    ExpertGate gate;
    Mlp tower;
  };

  Embedding vectors;
  ExpertSizes sizes;
  Experts experts;
  std::vector<Head> heads;

  MixtureOfExperts(const Scope& vars, const Schema& schema, const Settings& settings, Index count)
      : vectors(vars / "embedding", schema.categorical() + schema.crosses(), {.keeps_widths = true}),
        sizes(settings, vectors.width() + schema.numeric_width()),
        experts(vars / "experts", count, sizes.experts, settings.dropout) {
    for (const Target& target : schema.targets()) {
      const Scope task = vars / "tasks" / std::to_string(heads.size());
      heads.push_back({target.column,
                       {task / "gate", sizes.experts.front(), count},
                       {task / "tower",
                        sizes.tower_to(schema.output_width(heads.size())),
                        {.dropout = settings.dropout, .last_bias = schema.base_output(heads.size())}}});
    }
  }

  Outputs operator()(const Block& x) const {
    const Var input = concat({vectors.flat(x), x.numeric()}, 1);
    const std::vector<Var> results = experts(input);
    Outputs outputs;
    for (const Head& head : heads) outputs.push_back({head.column, head.tower(head.gate(input, results))});
    return outputs;
  }
};

}  // namespace shardgrad::ctr
