#pragma once

#include "shardgrad/apps/ctr/model.h"
#include "shardgrad/core/error.h"

namespace shardgrad::ctr {

/// The Entire Space Multi-task Model (Ma et al., 2018). A binary extra label, such as a purchase, can only
/// follow a positive label, such as a click. Its probability is the label's times its own tower's, and is
/// learned from all rows.
struct EntireSpaceModel {
  Embedding vectors;
  std::vector<Target> targets;
  std::vector<Mlp> towers;

  EntireSpaceModel(const Scope& vars, const Schema& schema, const Settings& settings)
      : vectors(vars / "embedding", schema.categorical() + schema.crosses(), {.keeps_widths = true}),
        targets(schema.targets()) {
    if (targets.front().task != Task::binary)
      fail<InputError>("the model esmm needs a binary label, such as a click");
    for (std::size_t t = 0; t < targets.size(); ++t) {
      towers.emplace_back(vars / "tasks" / std::to_string(t) / "tower",
                          settings.tower(vectors.width() + schema.numeric_width(), 1),
                          MlpOptions{.dropout = settings.dropout});
    }
  }

  /// The logit of sigmoid(a) sigmoid(b).
  static Var both(const Var& a, const Var& b) { return -logsumexp(-concat({a, b, a + b}, 1), {1}, true); }

  Outputs operator()(const Block& x) const {
    const Var input = concat({vectors.flat(x), x.numeric()}, 1);
    Outputs outputs;
    for (std::size_t t = 0; t < targets.size(); ++t) {
      const Var own = towers[t](input);
      const bool follows_label = t > 0 && targets[t].task == Task::binary;
      outputs.push_back({targets[t].column, follows_label ? both(outputs[0].value, own) : own});
    }
    return outputs;
  }
};

}  // namespace shardgrad::ctr
