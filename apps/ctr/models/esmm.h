#pragma once

#include <cmath>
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
                          MlpOptions{.dropout = settings.dropout, .last_bias = start_of(t, schema)});
    }
  }

  /// A tower that follows the label starts at the ratio of the two rates.
  double start_of(std::size_t t, const Schema& schema) const {
    const double own = schema.base_output(t);
    if (t == 0 || targets[t].task != Task::binary || own == 0) return own;
    const double rate = std::min(0.9, (1 + std::exp(-schema.base_output())) / (1 + std::exp(-own)));
    return std::log(rate / (1 - rate));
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
