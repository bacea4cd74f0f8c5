#include "shardgrad/dist/attention.h"

#include <cmath>

#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/autograd/ops/packed_attention.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

// As both the query's and the key's weights, it lets a position attend to those like it from the first step
// on.
Tensor identity(Index width) {
  Tensor matrix = Tensor::zeros({width, width});
  for (Index i = 0; i < width; ++i) matrix.data<float>()[i * width + i] = 1;
  return matrix;
}

// Broadcasts to [examples, heads, queries, positions]; undefined if all is allowed.
Tensor allowed_by(const AttentionMask& mask, Index queries, Index positions) {
  const Tensor present =
      mask.present.defined()
          ? mask.present.cast(DType::float32).reshaped({mask.present.shape()[0], 1, 1, positions})
          : Tensor();
  if (!mask.causal) return present;
  Tensor earlier = Tensor::zeros({queries, positions});
  for (Index query = 0; query < queries; ++query)
    std::fill_n(earlier.data<float>() + query * positions, std::min(query + 1, positions), 1.0F);
  return present.defined() ? (Var(present) * earlier).value() : earlier;
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(const Scope& vars, Index width, Index heads)
    : name_(vars.path()),
      width_(width),
      heads_(heads),
      query_(vars / "query", width, width, {.initializer = identity(width)}),
      key_(vars / "key", width, width,
           {.initializer = identity(width),
            .bias = false}),  // it would add the same to all of a query's scores
      value_(vars / "value", width, width),
      output_(vars / "output", width, width) {
  if (heads < 1 || width % heads != 0)
    fail<InputError>("MultiHeadAttention '{}': {} heads do not divide the width of {}", name_, heads, width);
}

Var MultiHeadAttention::operator()(const Var& queries, const Var& sequence, const AttentionMask& mask) const {
  for (const Var* input : {&queries, &sequence})
    detail::require_width("MultiHeadAttention", name_, input->value(), width_);
  const LayerScope layer(name_);
  if (!mask.splits.empty()) return over_packed(queries, sequence, mask);
  const Shape& shape = sequence.shape();
  if (queries.shape().rank() != 3 || shape.rank() != 3 || queries.shape()[0] != shape[0] ||
      (mask.present.defined() && mask.present.shape() != shape.before(2))) {
    fail(
        "MultiHeadAttention '{}' takes [examples, queries, width], [examples, positions, width] and a mask "
        "[examples, positions], but was given {}, {} and {}",
        name_, to_string(queries.shape()), to_string(shape), to_string(mask.present.shape()));
  }
  const Index head_width = width_ / heads_;
  const auto by_head = [&](const Var& x) {
    return transpose(reshape(x, x.shape().before(2) + Shape{heads_, head_width}), {0, 2, 1, 3});
  };
  const Var query = by_head(query_(queries) * (1 / std::sqrt(head_width)));
  const Var scores = batched_matmul(query, transpose(by_head(key_(sequence))));
  const Var weights = softmax(scores, allowed_by(mask, queries.shape()[1], shape[1]));
  const Var mixed = batched_matmul(weights, by_head(value_(sequence)));
  return output_(reshape(transpose(mixed, {0, 2, 1, 3}), queries.shape()));
}

Var MultiHeadAttention::over_packed(const Var& queries, const Var& sequence,
                                    const AttentionMask& mask) const {
  const std::vector<Index>& splits = mask.splits;
  if (sequence.shape() != Shape{splits.back(), width_} || queries.shape() != sequence.shape() ||
      splits.front() != 0 || !std::ranges::is_sorted(splits) || mask.present.defined()) {
    fail(
        "MultiHeadAttention '{}': with splits that rise from 0 to {}, it takes two inputs [{}, {}] and no "
        "padding, but was given {} and {}",
        name_, splits.back(), splits.back(), width_, to_string(queries.shape()), to_string(sequence.shape()));
  }
  const Index head_width = width_ / heads_;
  const Var query = query_(queries) * (1 / std::sqrt(head_width));
  const Var key = key_(sequence);
  return output_(detail::packed_attention(query, key, value_(sequence), {splits, heads_, mask.causal}));
}

TransformerBlock::TransformerBlock(const Scope& vars, Index width, const TransformerOptions& options)
    : attention_norm_(vars / "attention_norm", width),
      attention_(vars / "attention", width, options.heads),
      feed_forward_norm_(vars / "feed_forward_norm", width),
      feed_forward_(vars / "feed_forward", {width, options.hidden > 0 ? options.hidden : 4 * width, width}),
      dropout_(options.dropout) {}

Var TransformerBlock::operator()(const Var& sequence, const AttentionMask& mask) const {
  const Var normal = attention_norm_(sequence);
  const Var attended = sequence + dropout(attention_(normal, normal, mask), dropout_);
  return attended + dropout(feed_forward_(feed_forward_norm_(attended)), dropout_);
}

}  // namespace shardgrad
