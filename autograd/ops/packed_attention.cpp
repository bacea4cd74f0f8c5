#include "shardgrad/autograd/ops/packed_attention.h"

#include <limits>

#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/core/kernels/normalize.h"

namespace shardgrad::detail {
namespace {

// One head's columns of one sequence's rows.
template <class T>
struct HeadOfSequence {
  Index length, head_width, width;
  Index offset;          // in a tensor [entries, width]
  Index weights_offset;  // of its [length, length] attention weights

  Strided<T> in(const Tensor& all) const { return {all.data<T>() + offset, width, 1}; }
  Strided<T> square(const T* weights) const { return {weights, length, 1}; }

  // [length, length]: the product of each row of `a` with each row of `b`.
  void compare(const Tensor& a, const Tensor& b, T* out) const {
    multiply(Product<T>{length, head_width, length, in(a), in(b).transposed(), out});
  }

  // Sets its part of `out` to `weights` times its part of `rows`.
  void mix(Strided<T> weights, const Tensor& rows, Tensor& out) const {
    thread_local std::vector<T> mixed;
    mixed.resize(length * head_width);
    multiply(Product<T>{length, length, head_width, weights, in(rows), mixed.data()});
    for (Index row = 0; row < length; ++row)
      std::copy_n(&mixed[row * head_width], head_width, out.data<T>() + offset + row * width);
  }
};

template <class T>
Var attend(const Var& queries, const Var& keys, const Var& values, const PackedSequences& sequences) {
  const Index width = queries.shape()[1], head_width = width / sequences.heads;
  std::vector<HeadOfSequence<T>> parts;
  Index weight_count = 0, longest = 0;
  for (std::size_t i = 1; i < sequences.splits.size(); ++i) {
    const Index first = sequences.splits[i - 1], length = sequences.splits[i] - first;
    longest = std::max(longest, length);
    for (Index head = 0; head < sequences.heads && length > 0; ++head) {
      parts.push_back({length, head_width, width, first * width + head * head_width, weight_count});
      weight_count += length * length;
    }
  }

  const auto like_queries = [=] { return Tensor::empty(queries.shape(), queries.dtype()); };
  Tensor all_weights = Tensor::empty({weight_count}, queries.dtype()), out = like_queries();
  std::vector<T> shifts(longest), log_totals(longest);
  for (const HeadOfSequence<T>& part : parts) {
    T* weights = all_weights.data<T>() + part.weights_offset;
    const Index length = part.length;
    part.compare(queries.value(), keys.value(), weights);
    for (Index row = 0; sequences.causal && row < length; ++row)
      std::fill_n(weights + row * length + row + 1, length - row - 1, -std::numeric_limits<T>::infinity());
    softmax_forward<T>({length, length, weights, nullptr, weights, shifts.data(), log_totals.data()});
    part.mix(part.square(weights), values.value(), out);
  }

  return record("packed_attention", out, {queries, keys, values},
                [=](const Tensor& upstream, const InputGradients& inputs) {
                  Tensor of_queries = like_queries(), of_keys = like_queries(), of_values = like_queries();
                  std::vector<T> of_weights(longest * longest), of_scores(longest * longest);
                  for (const HeadOfSequence<T>& part : parts) {
                    const T* weights = all_weights.data<T>() + part.weights_offset;
                    part.mix(part.square(weights).transposed(), upstream, of_values);
                    part.compare(upstream, values.value(), of_weights.data());
                    softmax_backward(part.length, part.length, weights, of_weights.data(), of_scores.data());
                    part.mix(part.square(of_scores.data()), keys.value(), of_queries);
                    part.mix(part.square(of_scores.data()).transposed(), queries.value(), of_keys);
                  }
                  inputs.add(0, std::move(of_queries));
                  inputs.add(1, std::move(of_keys));
                  inputs.add(2, std::move(of_values));
                });
}

}  // namespace

Var packed_attention(const Var& queries, const Var& keys, const Var& values,
                     const PackedSequences& sequences) {
  return with_floating("packed_attention", queries.dtype(),
                       [&]<class T>() { return attend<T>(queries, keys, values, sequences); });
}

}  // namespace shardgrad::detail
