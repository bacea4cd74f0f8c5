#pragma once

#include "shardgrad/dist/layers.h"

namespace shardgrad {

/// Which positions a query may attend to. One that may attend to none gets only the output's bias.
struct AttentionMask {
  Tensor present;       ///< [examples, positions]: 0 for padding. All are present if it is undefined
  bool causal = false;  ///< whether query i sees only the positions up to i
  /// In place of padding: the inputs are then [entries, width], of which sequence i holds `splits[i]` up to
  /// `splits[i + 1]`, as in a `Ragged`.
  std::vector<Index> splits;
};

/// Scaled dot-product attention (Vaswani et al., 2017), with the dense layers `query`, `key`, `value` and
/// `output`.
class MultiHeadAttention {
 public:
  /// `heads` must divide `width`.
  MultiHeadAttention(const Scope& vars, Index width, Index heads);

  /// [examples, queries, width] over [examples, positions, width] gives the shape of `queries`.
  Var operator()(const Var& queries, const Var& sequence, const AttentionMask& mask = {}) const;

 private:
  Var over_packed(const Var& queries, const Var& sequence, const AttentionMask& mask) const;

  std::string name_;
  Index width_, heads_;
  Dense query_, key_, value_, output_;
};

struct TransformerOptions {
  Index heads = 2;
  Index hidden = 0;    ///< of the feed-forward part; four times the width if 0
  double dropout = 0;  ///< of each part's result
};

/// Self-attention and then two dense layers. Each part reads a layer-normalised copy of the sequence, and
/// adds to it.
class TransformerBlock {
 public:
  TransformerBlock(const Scope& vars, Index width, const TransformerOptions& options = {});

  /// Keeps the shape: [examples, positions, width], or [entries, width] with `mask.splits`.
  Var operator()(const Var& sequence, const AttentionMask& mask = {}) const;

 private:
  LayerNorm attention_norm_;
  MultiHeadAttention attention_;
  LayerNorm feed_forward_norm_;
  Mlp feed_forward_;
  double dropout_;
};

}  // namespace shardgrad
