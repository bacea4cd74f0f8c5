#pragma once

// The built-in ops. Each is plain single-threaded code, works in float32 and float64, and throws an error
// that names it if shapes or types do not fit. A negative axis counts from the end.

#include <cstdint>
#include <string_view>
#include <vector>

#include "shardgrad/autograd/tape.h"
#include "shardgrad/core/precision.h"
#include "shardgrad/core/sparse_matrix.h"

namespace shardgrad {

// Arithmetic broadcasts as NumPy's does, and takes integers too. A number takes the other operand's type.
Var operator+(const Var& a, const Var& b);
Var operator-(const Var& a, const Var& b);
Var operator*(const Var& a, const Var& b);
Var operator/(const Var& a, const Var& b);
Var operator-(const Var& x);

// Comparisons give 1 or 0 in the operands' type, and no gradient.
Var operator<(const Var& a, const Var& b);
Var operator<=(const Var& a, const Var& b);
Var operator>(const Var& a, const Var& b);
Var operator>=(const Var& a, const Var& b);
Var equal(const Var& a, const Var& b);
Var not_equal(const Var& a, const Var& b);
inline Var operator==(const Var& a, const Var& b) { return equal(a, b); }
inline Var operator!=(const Var& a, const Var& b) { return not_equal(a, b); }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SHARDGRAD_WITH_NUMBER(op)                                                                   \
  inline Var operator op(const Var& a, double b) { return a op Var(Tensor::scalar(b, a.dtype())); } \
  inline Var operator op(double a, const Var& b) { return Var(Tensor::scalar(a, b.dtype())) op b; }
// NOLINTEND(bugprone-macro-parentheses)
SHARDGRAD_WITH_NUMBER(+)
SHARDGRAD_WITH_NUMBER(-)
SHARDGRAD_WITH_NUMBER(*)
SHARDGRAD_WITH_NUMBER(/)
SHARDGRAD_WITH_NUMBER(<)
SHARDGRAD_WITH_NUMBER(<=)
SHARDGRAD_WITH_NUMBER(>)
SHARDGRAD_WITH_NUMBER(>=)
SHARDGRAD_WITH_NUMBER(==)
SHARDGRAD_WITH_NUMBER(!=)
#undef SHARDGRAD_WITH_NUMBER

Var exp(const Var& x);
Var log(const Var& x);
Var sqrt(const Var& x);
Var square(const Var& x);
Var relu(const Var& x);
Var sigmoid(const Var& x);
Var tanh(const Var& x);
Var abs(const Var& x);
/// log(1 + eˣ)
Var softplus(const Var& x);
/// x sigmoid(x)
Var silu(const Var& x);
/// x Φ(x), with the normal distribution function and not its tanh form.
Var gelu(const Var& x);
/// x where it is positive, and else x times `slope`, which broadcasts.
Var prelu(const Var& x, const Var& slope);
/// Both broadcast. Equal operands share the gradient.
Var maximum(const Var& a, const Var& b);
Var minimum(const Var& a, const Var& b);
Var pow(const Var& base, const Var& exponent);
inline Var maximum(const Var& a, double b) { return maximum(a, Tensor::scalar(b, a.dtype())); }
inline Var minimum(const Var& a, double b) { return minimum(a, Tensor::scalar(b, a.dtype())); }
inline Var pow(const Var& base, double exponent) { return pow(base, Tensor::scalar(exponent, base.dtype())); }
/// A cast to integers cuts towards zero, and has no gradient.
Var cast(const Var& x, DType dtype);
Var clamp(const Var& x, double low, double high);
/// `a` where the condition is not zero, and else `b`. All three broadcast. A NaN that is not chosen is left
/// behind.
Var where(const Var& condition, const Var& a, const Var& b);
inline Var stop_gradient(const Var& x) { return x.value(); }

/// [..., k] times [k, n] gives [..., n].
Var matmul(const Var& a, const Var& b);
/// [batch..., m, k] times [batch..., k, n] gives [batch..., m, n]. The batch axes broadcast.
Var batched_matmul(const Var& a, const Var& b);

/// [m, k] times [k, ...] gives [m, ...].
Var matmul(const SparseMatrix& a, const Var& b);
/// Sums products of two or three operands, as in "bhd,bmd,ohm->bod". Each names all its axes, each once.
Var einsum(std::string_view formula, const Var& a, const Var& b, const Var& c = {});

struct ConvolutionOptions {
  Index before = 0, after = 0;  ///< positions of zeros to add; `before` = taps - 1 makes it causal
  Index stride = 1, dilation = 1;
};
/// [n, positions, inputs] and `weights` [taps, inputs, outputs] give [n, new positions, outputs]. The bias
/// may be undefined.
Var conv1d(const Var& x, const Var& weights, const Var& bias = {}, const ConvolutionOptions& options = {});

enum class Activation : std::uint8_t { none, relu };
/// `activation(matmul(x, weights) + bias)` in one pass. The bias may be undefined.
Var linear(const Var& x, const Var& weights, const Var& bias, Activation activation = Activation::none);

// Reductions over the given axes, or over all if none is given. Equal extremes share the gradient.
Var sum(const Var& x, const std::vector<int>& axes = {}, bool keep_axes = false);
Var mean(const Var& x, const std::vector<int>& axes = {}, bool keep_axes = false);
Var max(const Var& x, const std::vector<int>& axes = {}, bool keep_axes = false);
Var min(const Var& x, const std::vector<int>& axes = {}, bool keep_axes = false);
Var logsumexp(const Var& x, const std::vector<int>& axes = {}, bool keep_axes = false);

/// Running sums along one axis.
Var cumsum(const Var& x, int axis);

struct TopK {
  Var values;
  Tensor indices;
};
/// The `k` largest along the last axis, from the largest down. Of equal ones the earlier comes first.
TopK top_k(const Var& x, Index k);

/// One extent may be -1.
Var reshape(const Var& x, const Shape& shape);
/// [n, ...] to [n, the rest].
Var flatten(const Var& x);
/// Axis `i` of the result is axis `order[i]` of `x`. Without an order, swaps the last two axes.
Var transpose(const Var& x, const std::vector<int>& order = {});
Var concat(const std::vector<Var>& parts, int axis);
/// `concat(parts, 1) * factors` for matrices and one factor for each column, in one pass.
Var scaled_concat(const std::vector<Var>& parts, const Var& factors);
/// Joins values of one shape along a new axis.
Var stack(const std::vector<Var>& parts, int axis);
/// Positions [begin, end) of one axis.
Var slice(const Var& x, int axis, Index begin, Index end);
/// Cuts one axis into pieces of these sizes, or without sizes into pieces of 1.
std::vector<Var> split(const Var& x, int axis, const std::vector<Index>& sizes = {});
Var broadcast_to(const Var& x, const Shape& shape);
/// Positions of one axis, which the axes of `indices` replace in the result.
Var gather(const Var& x, const Tensor& indices, int axis = 0);

/// How a bag's weighted sum is scaled: not at all, by 1 / Σw, or by 1 / √Σw².
enum class Combiner : std::uint8_t { sum, mean, sqrtn };
/// [entries, row...] to [bags, row...], where bag `i` holds entries `splits[i]` up to `splits[i + 1]`.
/// `weights` is [entries], or undefined for ones. An empty bag, or a divisor of zero, gives zeros.
Var pool_bags(const Var& rows, const std::vector<Index>& splits, const Var& weights, Combiner combiner);

/// Over the last axis. Where `mask` (which broadcasts) is zero the result is zero, even for a whole row.
Var softmax(const Var& x, const Tensor& mask = {});
/// Over the last axis.
Var log_softmax(const Var& x);
/// Over axis 0, within each segment. Segment `i` holds entries `splits[i]` up to `splits[i + 1]`.
Var segment_softmax(const Var& x, const std::vector<Index>& splits);
/// Divides by the L2 norm over the last axis, or by `least_norm` if that is more.
Var l2_normalize(const Var& x, double least_norm = 1e-12);
/// Over the last axis; `scale` and `shift` have one value for each of its positions.
Var layer_norm(const Var& x, const Var& scale, const Var& shift, double epsilon = 1e-5);
/// Divides by the root of the mean square over the last axis, and multiplies by `scale`.
Var rms_norm(const Var& x, const Var& scale, double epsilon = 1e-6);
/// Zeroes a share `rate` of the values and scales up the others. Without a tape it changes nothing.
Var dropout(const Var& x, double rate);
/// Scales each row of axis 0 whose L2 norm exceeds `max_norm` down to it.
Var clip_rows_by_norm(const Var& x, double max_norm);

// Losses give one value for each example. `labels` and `weights` hold as many values as `logits`.
Var sigmoid_cross_entropy(const Var& logits, const Tensor& labels, const Tensor& weights = {});
Var squared_error(const Var& predictions, const Tensor& targets, const Tensor& weights = {});
/// `labels` are class numbers [...], or probabilities in the shape [..., classes] of `logits`. Gives [...].
Var softmax_cross_entropy(const Var& logits, const Tensor& labels);
/// The same where a logit is the product of a query [n, dim] and a class's vector, and each query's target
/// [n, dim] is compared only with `negatives` [m, dim]. Negative j counts exp(`log_weights[j]`) times, which
/// corrects for how it was drawn. `hits[i]` is the negative that is query i's own target and so is left out,
/// or -1. Gives [n].
Var sampled_softmax_loss(const Var& queries, const Var& targets, const Var& negatives,
                         const Tensor& log_weights, const Tensor& hits);

// Losses for ranking within groups, which `splits` marks off. Labels are 0 or more, and a group's loss is
// spread over its positive examples.
/// The cross-entropy of the softmax of a group's scores, against its labels over their sum.
Var listwise_loss(const Var& scores, const Tensor& labels, const std::vector<Index>& splits);
/// The mean of log(1 + exp(lower's score - higher's score)) over a group's pairs with different labels.
Var pairwise_loss(const Var& scores, const Tensor& labels, const std::vector<Index>& splits);

/// [n, fields, dim] to [n, 1]: the sum of the dot products of all pairs of fields.
Var fm_interaction(const Var& x);
/// [n, fields, dim] to [n, pairs]: the dot products (1,0), (2,0), (2,1), (3,0)...
Var dot_interaction(const Var& x);
/// A layer of DCN-V2: `first * linear(x, weights, bias) + x`.
Var cross_interaction(const Var& first, const Var& x, const Var& weights, const Var& bias);

}  // namespace shardgrad
