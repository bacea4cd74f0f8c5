#include "shardgrad/autograd/ops.h"

#include "core/checks.h"
#include "shardgrad/autograd/gradient_check.h"

namespace shardgrad::test {
namespace {

using In = const std::vector<Var>&;

// The op must give these values in both types, pass the gradient check, and have like gradients in float32.
void check_op(const Differentiable& op, const std::vector<Tensor>& inputs, const Shape& shape,
              const Numbers& expected, const Where& where = Where::current()) {
  std::vector<Tensor> precise;
  for (const DType dtype : {DType::float64, DType::float32}) {
    Tape tape;
    std::vector<Var> watched;
    watched.reserve(inputs.size());
    for (const Tensor& input : inputs) watched.push_back(tape.watch(input.cast(dtype)));
    const Var output = op(watched);
    if (output.dtype() != dtype) report(where, "the op changed the type");
    expect_near(output.value(), shape, expected, 1e-5, where);
    tape.backward(output * noise(shape, 1, 0, dtype));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (dtype == DType::float64)
        precise.push_back(tape.gradient(watched[i]));
      else
        expect_near(tape.gradient(watched[i]), precise[i], 1e-5, where);
    }
  }
  const double error = gradient_error(op, inputs);
  if (!(error < 1e-6)) report(where, fmt::format("the gradient is off by {}", error));
}

Tensor gradient_at(const Tensor& point, const std::function<Var(const Var&)>& function) {
  Tape tape;
  const Var x = tape.watch(point);
  tape.backward(function(x));
  return tape.gradient(x);
}

Tensor matrix() { return floats({2, 3}, {1, 2, 3, 4, 5, 6}); }
Tensor cube() { return floats({2, 2, 2}, {1, 8, 3, 4, 5, 2, 7, 6}); }

TEST(Ops, ArithmeticBroadcasts) {
  const std::vector<Tensor> crossed{floats({2, 1}, {1, 2}), floats({3}, {2, 4, -8})};
  check_op([](In x) { return x[0] + x[1]; }, crossed, {2, 3}, {3, 5, -7, 4, 6, -6});
  check_op([](In x) { return x[0] - x[1]; }, crossed, {2, 3}, {-1, -3, 9, 0, -2, 10});
  check_op([](In x) { return x[0] * x[1]; }, crossed, {2, 3}, {2, 4, -8, 4, 8, -16});
  check_op([](In x) { return x[0] / x[1]; }, crossed, {2, 3}, {0.5, 0.25, -0.125, 1, 0.5, -0.25});
  check_op([](In x) { return x[0] * x[1]; }, {cube(), floats({2, 1, 2}, {1, 2, 3, 4})}, {2, 2, 2},
           {1, 16, 3, 8, 15, 8, 21, 24});
  check_op([](In x) { return x[0] * x[1]; }, {matrix(), Tensor::scalar(2)}, {2, 3}, {2, 4, 6, 8, 10, 12});
  check_op([](In x) { return 1 - 8 / -x[0] * 2 + 0.5; }, {crossed[1]}, {3}, {9.5, 5.5, -0.5});
  check_op([](In x) { return x[0] * x[1]; }, {Tensor::zeros({0, 1}), crossed[1]}, {0, 3}, {});
}

TEST(Ops, ComparisonsGiveOnesAndZeros) {
  const Var x = floats({3}, {1, 2, 3}), two = Tensor::scalar(2);
  expect_near(stack({x < 2, x <= 2, x > 2, x >= 2, equal(x, two), not_equal(x, two)}, 0).value(), {6, 3},
              {1, 0, 0, 1, 1, 0, 0, 0, 1, 0, 1, 1, 0, 1, 0, 1, 0, 1});
  expect_near(gradient_at(x.value(), [](const Var& y) { return y * (y > 1.5); }), {3}, {0, 1, 1});
}

TEST(Ops, IntegersStayExact) {
  const Var x = ids({(Index{1} << 60) + 1, -7});
  expect_same((x + 1).value(), ids({(Index{1} << 60) + 2, -6}));
  expect_same((x / 2).value(), ids({Index{1} << 59, -3}));
  expect_same(sum(x, {0}, true).value(), ids({(Index{1} << 60) - 6}));
  expect_same(max(Var(ids({-9, -7})), {0}, true).value(), ids({-7}));
  expect_same((Var(ids({INT64_MIN, 4})) / Var(ids({-1, -1}))).value(), ids({INT64_MIN, -4}));
  expect_error({"divide", "zero"}, [&] { x / 0; });
  expect_error({"0.5", "int64"}, [&] { x * 0.5; });
}

TEST(Ops, Unary) {
  const Tensor mixed = floats({2}, {-1, 2}), positive = floats({2}, {0.25, 4});
  check_op([](In x) { return exp(x[0]); }, {mixed}, {2}, {0.367879, 7.389056});
  check_op([](In x) { return log(x[0]); }, {positive}, {2}, {-1.386294, 1.386294});
  check_op([](In x) { return sqrt(x[0]); }, {positive}, {2}, {0.5, 2});
  check_op([](In x) { return square(x[0]); }, {mixed}, {2}, {1, 4});
  check_op([](In x) { return relu(x[0]); }, {mixed}, {2}, {0, 2});
  check_op([](In x) { return tanh(x[0]); }, {mixed}, {2}, {-0.761594, 0.964028});
  check_op([](In x) { return sigmoid(x[0]); }, {floats({4}, {-1, 2, -1000, 1000})}, {4},
           {0.268941, 0.880797, 0, 1});
  EXPECT_TRUE(std::isnan(relu(Tensor::scalar(NAN)).value().item()));
}

TEST(Ops, Activations) {
  const Tensor mixed = floats({3}, {-1, 0.1, 2});
  check_op([](In x) { return abs(x[0]); }, {mixed}, {3}, {1, 0.1, 2});
  check_op([](In x) { return softplus(x[0]); }, {mixed}, {3}, {0.313262, 0.744397, 2.126928});
  check_op([](In x) { return silu(x[0]); }, {floats({3}, {-1, 0, 2})}, {3}, {-0.268941, 0, 1.761594});
  check_op([](In x) { return gelu(x[0]); }, {mixed}, {3}, {-0.158655, 0.053983, 1.954500});
  check_op([](In x) { return prelu(x[0], x[1]); }, {floats({2, 2}, {-1, 2, -3, -4}), floats({2}, {0.5, -1})},
           {2, 2}, {-0.5, 2, -1.5, 4});
  check_op([](In x) { return clamp(x[0], 0, 1); }, {mixed}, {3}, {0, 0.1, 1});
  EXPECT_TRUE(std::isnan(clamp(Tensor::scalar(NAN), 0, 1).value().item()));
}

TEST(Ops, ChoicesAndPieces) {
  check_op([](In x) { return where(ids({1, 0, 7}), x[0], x[1]); }, {matrix(), floats({2, 1}, {-1, -2})},
           {2, 3}, {1, -1, 3, 4, -2, 6});
  expect_near(where(floats({2}, {0, 1}), floats({2}, {NAN, 1}), floats({2}, {2, HUGE_VAL})).value(), {2},
              {2, 1});
  const Var row = floats({3}, {1, 2, 3});
  expect_near(stack({row == 2, 2 != row, row == abs(row)}, 0).value(), {3, 3}, {0, 1, 0, 1, 0, 1, 1, 1, 1});
  check_op([](In x) { return broadcast_to(x[0], {2, 2, 2}); }, {floats({2, 1}, {1, 2})}, {2, 2, 2},
           {1, 1, 2, 2, 1, 1, 2, 2});
  check_op([](In x) { return split(x[0], 1, {2, 1})[0] * split(x[0], -1)[2]; }, {matrix()}, {2, 2},
           {3, 6, 24, 30});
  check_op(
      [](In x) {
        const std::vector<Var> pieces = split(x[0], 0);
        return pieces[0] * pieces[1];
      },
      {matrix()}, {1, 3}, {4, 10, 18});
  check_op([](In x) { return min(x[0], {1}); }, {cube()}, {2, 2}, {1, 4, 5, 2});
  check_op([](In x) { return logsumexp(x[0] + 100, {0}) - 100; }, {matrix()}, {3},
           {4.048587, 5.048587, 6.048587});
  check_op([](In x) { return log_softmax(x[0]); }, {floats({2}, {1, 2})}, {2}, {-1.313262, -0.313262});
  check_op([](In x) { return l2_normalize(x[0]); }, {floats({2, 2}, {3, 4, 0, -2})}, {2, 2},
           {0.6, 0.8, 0, -1});
  check_op([](In x) { return l2_normalize(x[0], 4); }, {floats({2, 2}, {3, 4, 0, -2})}, {2, 2},
           {0.6, 0.8, 0, -0.5});
  expect_near(l2_normalize(Tensor::zeros({2})).value(), {2}, {0, 0});
  EXPECT_EQ(logsumexp(Tensor::full({2}, -HUGE_VAL)).value().item(), -HUGE_VAL);
  expect_error({"split", "1, 1", "[2, 3]"}, [&] { split(matrix(), 1, {1, 1}); });
  expect_error({"broadcast_to", "[2, 3]"}, [&] { broadcast_to(matrix(), {3}); });
  expect_error({"clamp", "order"}, [&] { clamp(matrix(), 1, 0); });
}

TEST(Ops, Reductions) {
  check_op([](In x) { return sum(x[0]); }, {cube()}, {}, {36});
  check_op([](In x) { return sum(x[0], {0, -1}); }, {cube()}, {2}, {16, 20});
  check_op([](In x) { return sum(x[0], {1}); }, {Tensor::zeros({2, 0})}, {2}, {0, 0});
  check_op([](In x) { return mean(x[0], {1}, true); }, {cube()}, {2, 1, 2}, {2, 6, 6, 4});
  check_op([](In x) { return max(x[0], {-1}); }, {cube()}, {2, 2}, {8, 4, 5, 7});
  check_op([](In x) { return max(-x[0], {0, 1}, true); }, {cube()}, {1, 1, 2}, {-1, -2});
  expect_near(gradient_at(floats({3}, {2, 1, 2}), [](const Var& x) { return max(x); }), {3}, {0.5, 0, 0.5});
  EXPECT_TRUE(std::isnan(max(floats({3}, {1, NAN, 2})).value().item()));
  expect_near(sum(floats({5}, {0x1p24, 1, 1, 1, 1})).value(), {}, {0x1p24 + 4}, 0);
}

TEST(Ops, Layout) {
  check_op([](In x) { return reshape(x[0], {-1, 2}); }, {matrix()}, {3, 2}, {1, 2, 3, 4, 5, 6});
  check_op([](In x) { return flatten(x[0]); }, {cube()}, {2, 4}, {1, 8, 3, 4, 5, 2, 7, 6});
  check_op([](In x) { return flatten(x[0]); }, {Tensor::zeros({0, 2, 3})}, {0, 6}, {});
  check_op([](In x) { return transpose(x[0]); }, {matrix()}, {3, 2}, {1, 4, 2, 5, 3, 6});
  check_op([](In x) { return transpose(x[0], {-1, 0, 1}); }, {cube()}, {2, 2, 2}, {1, 3, 5, 7, 8, 4, 2, 6});
  check_op([](In x) { return concat({x[0], x[1], x[2], x[0]}, -1); },
           {floats({2, 1}, {7, 8}), Tensor::zeros({2, 0}), matrix()}, {2, 5}, {7, 1, 2, 3, 7, 8, 4, 5, 6, 8});
  check_op([](In x) { return scaled_concat({x[0], x[1], x[2]}, x[3]); },
           {floats({2, 1}, {7, 8}), Tensor::zeros({2, 0}), matrix(), floats({4}, {2, -1, 0, 3})}, {2, 4},
           {14, -1, 0, 9, 16, -4, 0, 18});
  check_op([](In x) { return stack(x, -1); }, {floats({2}, {1, 2}), floats({2}, {3, 4})}, {2, 2},
           {1, 3, 2, 4});
  check_op([](In x) { return slice(x[0], 1, 1, 2); }, {cube()}, {2, 1, 2}, {3, 4, 7, 6});
  check_op([](In x) { return gather(x[0], ids({1, 0, 1}).reshaped({3, 1})); }, {matrix()}, {3, 1, 3},
           {4, 5, 6, 1, 2, 3, 4, 5, 6});
}

TEST(Ops, PoolBags) {
  const std::vector<Tensor> inputs{floats({3, 2}, {1, 2, 3, 4, 5, 6}), floats({3}, {3, 4, 2})};
  const auto pooled = [](Combiner combiner) -> Differentiable {
    return [=](In x) { return pool_bags(x[0], {0, 2, 2, 3}, x.size() > 1 ? x[1] : Var(), combiner); };
  };
  check_op(pooled(Combiner::sum), inputs, {3, 2}, {15, 22, 0, 0, 10, 12});
  check_op(pooled(Combiner::mean), inputs, {3, 2}, {15.0 / 7, 22.0 / 7, 0, 0, 5, 6});
  check_op(pooled(Combiner::sqrtn), inputs, {3, 2}, {3, 4.4, 0, 0, 5, 6});
  check_op(pooled(Combiner::mean), {inputs[0]}, {3, 2}, {2, 3, 0, 0, 5, 6});
}

TEST(Ops, Normalization) {
  check_op([](In x) { return softmax(x[0] + 1000); }, {floats({2}, {1, 2})}, {2}, {0.268941, 0.731059});
  check_op([](In x) { return softmax(x[0], ids({1, 1, 0, 0, 0, 0}).reshaped({2, 3})); }, {matrix()}, {2, 3},
           {0.268941, 0.731059, 0, 0, 0, 0});
  check_op([](In x) { return softmax(x[0], floats({3}, {0, 1, 1})); }, {matrix()}, {2, 3},
           {0, 0.268941, 0.731059, 0, 0.268941, 0.731059});
  // A variance of 2/3 and an epsilon of 1/3 make the divisor 1.
  check_op([](In x) { return layer_norm(x[0], x[1], x[2], 1.0 / 3); },
           {matrix(), floats({3}, {1, 2, 3}), floats({3}, {0, 1, 2})}, {2, 3}, {-1, 1, 5, -1, 1, 5});
  check_op([](In x) { return clip_rows_by_norm(x[0], 1); }, {floats({3, 2}, {3, 4, 0, 0, 0.3, 0.4})}, {3, 2},
           {0.6, 0.8, 0, 0, 0.3, 0.4});
  EXPECT_LT(gradient_error([](In x) { return dropout(x[0], 0.5); }, {cube()}), 1e-6);
}

TEST(Ops, Losses) {
  const Tensor outputs = floats({2, 1}, {2, -1});
  check_op([](In x) { return sigmoid_cross_entropy(x[0], ids({1, 0})); }, {outputs}, {2, 1},
           {0.126928, 0.313262});
  check_op([](In x) { return sigmoid_cross_entropy(x[0], floats({2}, {0.5, 1}), floats({2}, {2, 0})); },
           {outputs}, {2, 1}, {2.253856, 0});
  check_op([](In x) { return squared_error(x[0], floats({2}, {0, 2}), floats({2}, {1, 0.5})); }, {outputs},
           {2, 1}, {4, 4.5});
  check_op([](In x) { return softmax_cross_entropy(x[0], ids({2, 0})); }, {matrix()}, {2},
           {0.407606, 2.407606});
  check_op([](In x) { return softmax_cross_entropy(x[0], floats({2, 3}, {0, 0.5, 0.5, 0, 0, 2})); },
           {matrix()}, {2}, {0.907606, 0.815212});
}

TEST(Ops, LossesDoNotOverflow) {
  const Tensor logits = floats({3}, {100, 0, -1e30});
  const auto binary = [](const Var& x) { return sigmoid_cross_entropy(x, Tensor::zeros({3})); };
  expect_near(binary(logits).value(), {3}, {100, 0.693147, 0});
  expect_near(gradient_at(logits, binary), {3}, {1, 0.5, 0});

  const Tensor ruled_out = floats({1, 3}, {1000, 0, -HUGE_VAL});
  const auto classes = [](const Var& x) { return softmax_cross_entropy(x, ids({1})); };
  expect_near(classes(ruled_out).value(), {1}, {1000});
  expect_near(gradient_at(ruled_out, classes), {1, 3}, {1, -1, 0});
}

TEST(Ops, ProductsAndInteractions) {
  const Tensor weights = floats({3, 2}, {1, -1, 0, 2, 1, -1.5}), bias = floats({2}, {1, 2});
  const Tensor fields = floats({1, 3, 2}, {1, 2, 3, 4, 5, 6});
  check_op([](In x) { return matmul(x[0], x[1]); }, {matrix(), weights}, {2, 2}, {4, -1.5, 10, -3});
  check_op([](In x) { return matmul(x[0], x[1]); }, {floats({3}, {1, 2, 3}), weights}, {2}, {4, -1.5});
  check_op([](In x) { return linear(x[0], x[1], x[2], Activation::relu); },
           {matrix().reshaped({2, 1, 3}), weights, bias}, {2, 1, 2}, {5, 0.5, 11, 0});
  check_op([](In x) { return batched_matmul(x[0], x[1]); }, {cube(), floats({2, 2, 1}, {1, 1, 2, -1})},
           {2, 2, 1}, {9, 7, 8, 8});
  check_op([](In x) { return fm_interaction(x[0]); }, {fields}, {1, 1}, {67});
  check_op([](In x) { return dot_interaction(x[0]); }, {fields}, {1, 3}, {11, 17, 39});
  check_op([](In x) { return cross_interaction(x[0], x[1], x[2], x[3]); },
           {floats({1, 2}, {2, 3}), floats({1, 2}, {1, -1}), floats({2, 2}, {1, 2, 4, 3}), bias}, {1, 2},
           {-3, 2});
}

TEST(Ops, ErrorsNameTheOpAndTheValue) {
  const Var x = matrix(), scalar = Tensor::scalar(1), wide = matrix().cast(DType::float64);
  expect_error({"add", "[2, 3]", "[2]"}, [&] { x + Tensor::zeros({2}); });
  expect_error({"multiply", "float32", "float64"}, [&] { x* wide; });
  expect_error({"subtract", "undefined"}, [&] { x - Var(); });
  expect_error({"exp", "int64"}, [&] { exp(ids({1})); });
  expect_error({"sum", "axis 2"}, [&] { sum(x, {2}); });
  expect_error({"max", "[0]"}, [&] { max(Tensor::zeros({0})); });
  expect_error({"reshape", "[4]"}, [&] { reshape(x, {4}); });
  expect_error({"transpose", "once"}, [&] { transpose(x, {0, 0}); });
  expect_error({"scaled_concat", "[6]"}, [&] { scaled_concat({x, x}, Tensor::zeros({3})); });
  expect_error({"concat", "[3, 2]"}, [&] { concat({x, transpose(x)}, 0); });
  expect_error({"stack", "at least one"}, [&] { stack({}, 0); });
  expect_error({"slice", "[2, 4)"}, [&] { slice(x, 1, 2, 4); });
  expect_error({"gather", "index -1"}, [&] { gather(x, ids({-1})); });
  expect_error({"pool_bags", "splits"}, [&] { pool_bags(x, {0, 3}, {}, Combiner::sum); });
  expect_error({"pool_bags", "weights"}, [&] { pool_bags(x, {0, 2}, x, Combiner::sum); });
  expect_error({"pool_bags", "scalar"}, [&] { pool_bags(scalar, {0}, {}, Combiner::sum); });
  expect_error({"softmax", "[2, 2, 3]"}, [&] { softmax(x, Tensor::zeros({2, 2, 3})); });
  expect_error({"layer_norm"}, [&] { layer_norm(x, scalar, scalar); });
  expect_error({"dropout", "not 1"}, [&] { dropout(x, 1); });
  expect_error({"clip_rows_by_norm", "not 0"}, [&] { clip_rows_by_norm(x, 0); });
  expect_error({"sigmoid_cross_entropy", "labels", "[1]"}, [&] { sigmoid_cross_entropy(x, ids({1})); });
  expect_error({"softmax_cross_entropy", "label 3"}, [&] { softmax_cross_entropy(x, ids({0, 3})); });
  expect_error({"matmul", "[2, 3] by [2, 3]"}, [&] { matmul(x, x); });
  expect_error({"linear", "bias"}, [&] { linear(x, transpose(x), scalar); });
  expect_error({"batched_matmul"}, [&] { batched_matmul(cube(), transpose(x)); });
  expect_error({"fm_interaction", "[2, 3]"}, [&] { fm_interaction(x); });
  expect_error({"dot_interaction", "[2, 3]"}, [&] { dot_interaction(x); });
}

}  // namespace
}  // namespace shardgrad::test
