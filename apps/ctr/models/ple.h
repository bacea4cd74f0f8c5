#pragma once

#include "shardgrad/apps/ctr/models/experts.h"

namespace shardgrad::ctr {

/// Progressive Layered Extraction (Tang et al., 2020). At each level a task mixes the shared experts with its
/// own, and the shared path mixes them all.
struct LayeredExtraction {
  struct Level {
    Experts shared;
    std::vector<Experts> own;       // by task
    std::vector<ExpertGate> gates;  // by task, and then the shared path's unless this is the last level
  };

  Embedding vectors;
  std::vector<Target> targets;
  std::vector<Level> levels;
  std::vector<Mlp> towers;

  LayeredExtraction(const Scope& vars, const Schema& schema, const Settings& settings, Index experts)
      : vectors(vars / "embedding", schema.categorical() + schema.crosses(), {.keeps_widths = true}),
        targets(schema.targets()) {
    const ExpertSizes sizes(settings, vectors.width() + schema.numeric_width());
    const Index tasks = std::ssize(targets), own = experts / 2, shared = experts - own;
    for (std::size_t l = 0; l + 1 < sizes.experts.size(); ++l) {
      const Scope scope = vars / "levels" / std::to_string(l);
      const std::vector<Index> layer{sizes.experts[l], sizes.experts[l + 1]};
      Level& level = levels.emplace_back(Level{{scope / "shared", shared, layer, settings.dropout}});
      for (Index t = 0; t < tasks; ++t) {
        level.own.emplace_back(scope / "own" / std::to_string(t), own, layer, settings.dropout);
        level.gates.emplace_back(scope / "gates" / std::to_string(t), layer[0], experts);
      }
      if (l + 2 < sizes.experts.size())
        level.gates.emplace_back(scope / "gates/shared", layer[0], shared + tasks * own);
    }
    for (Index t = 0; t < tasks; ++t)
      towers.emplace_back(vars / "tasks" / std::to_string(t) / "tower",
                          sizes.tower_to(schema.output_width(t)),
                          MlpOptions{.dropout = settings.dropout, .last_bias = schema.base_output(t)});
  }

  Outputs operator()(const Block& x) const {
    Var common = concat({vectors.flat(x), x.numeric()}, 1);
    std::vector<Var> by_task(targets.size(), common);
    for (const Level& level : levels) {
      const std::vector<Var> shared = level.shared(common);
      std::vector<Var> all = shared;
      for (std::size_t t = 0; t < targets.size(); ++t) {
        const std::vector<Var> results = level.own[t](by_task[t], shared);
        all.insert(all.end(), results.begin() + std::ssize(shared), results.end());
        by_task[t] = level.gates[t](by_task[t], results);
      }
      if (level.gates.size() > targets.size()) common = level.gates.back()(common, all);
    }
    Outputs outputs;
    for (std::size_t t = 0; t < targets.size(); ++t)
      outputs.push_back({targets[t].column, towers[t](by_task[t])});
    return outputs;
  }
};

}  // namespace shardgrad::ctr
