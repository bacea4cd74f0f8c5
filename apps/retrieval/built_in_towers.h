#pragma once

#include "shardgrad/apps/retrieval/towers.h"
#include "shardgrad/dist/attention.h"

namespace shardgrad::retrieval {

/// A vector for each id. Features, if there are any, are added to it, and the sum passes through a hidden
/// layer.
struct Tower {
  DynamicVariable ids;
  std::optional<DynamicVariable> features;
  std::optional<Mlp> layers;
  double hidden_ids;

  /// `kind` is `users` or `items`.
  Tower(const Scope& vars, const Setup& setup, Ids kind)
      : ids(setup.table(vars, "ids", kind)), hidden_ids(setup.dropout) {
    if (!(kind == Ids::users ? setup.has_user_features : setup.has_item_features)) return;
    features = setup.table(vars, "features", kind == Ids::users ? Ids::user_features : Ids::item_features);
    layers.emplace(vars / "layers", std::vector{setup.dim, setup.dim, setup.dim});
  }

  Var operator()(const Subjects& x) const {
    const Var own = embedding_lookup(ids, x.keys);
    if (!layers) return own;
    // Training hides some ids, so that features learn to stand in for the id of a newcomer.
    const Var is_shown = dropout(Tensor::full({x.size(), 1}, 1), hidden_ids) > 0;
    const Var both =
        own * is_shown + embedding_lookup_sparse(features.value(), x.entries, {.combiner = Combiner::sqrtn});
    return both + (*layers)(both);
  }
};

/// Without features, this is matrix factorisation.
struct TwoTowers {
  Tower items, users;

  TwoTowers(const Scope& vars, const Setup& setup)
      : items(vars / "items", setup, Ids::items), users(vars / "users", setup, Ids::users) {}
};

/// SASRec (Kang and McAuley, 2018): causal self-attention over a history, whose items have the item tower's
/// vectors.
struct SasRec {
  static constexpr bool reads_history = true;

  Tower items;
  Variable positions;
  LayerNorm input_norm, output_norm;
  std::vector<TransformerBlock> blocks;
  double dropped;

  SasRec(const Scope& vars, const Setup& setup)
      : items(vars / "items", setup, Ids::items),
        positions(
            (vars / "users")
                .variable("positions", {setup.length, setup.dim}, {.initializer = init::normal(0, 0.02)})),
        input_norm(vars / "users/input_norm", setup.dim),
        output_norm(vars / "users/output_norm", setup.dim),
        dropped(setup.dropout) {
    for (Index layer = 0; layer < setup.layers; ++layer)
      blocks.emplace_back(vars / "users/blocks" / std::to_string(layer), setup.dim,
                          TransformerOptions{.heads = setup.heads, .dropout = dropped});
  }

  Var users(const Subjects& x) const {
    const auto& [ids, splits] = x.entries;
    std::vector<Index> places;
    for (Index i = 0; i < x.size(); ++i) {
      for (Index entry = splits[i]; entry < splits[i + 1]; ++entry) places.push_back(entry - splits[i]);
    }
    const Var taken = embedding_lookup(items.ids, ids);
    Var states = dropout(input_norm(taken + gather(positions, Tensor::of(places))), dropped);
    for (const TransformerBlock& block : blocks) states = block(states, {.causal = true, .splits = splits});
    return output_norm(states);
  }
};

}  // namespace shardgrad::retrieval
