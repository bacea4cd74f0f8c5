// The vectorised float32 ops against the C library in float64, at sizes that fill vectors and leave some
// over.
#include "core/checks.h"
#include "shardgrad/autograd/ops.h"

namespace shardgrad::test {
namespace {

using Op = std::function<Var(const Var&)>;

std::vector<Tensor> value_and_gradient(const Op& op, const Tensor& at) {
  Tape tape;
  const Var x = tape.watch(at);
  const Var y = op(x);
  tape.backward(y * noise(y.shape(), 5).cast(at.dtype()));
  return {y.value(), tape.gradient(x)};
}

// These use no fused multiply-add, so the baseline has the same bits too.
void check_on_all_targets(const Op& op, const Tensor& at, const Where& where = Where::current()) {
  const std::vector<Tensor> precise = value_and_gradient(op, at.cast(DType::float64)),
                            first = value_and_gradient(op, at);
  on_each_target([&] {
    const std::vector<Tensor> results = value_and_gradient(op, at);
    for (std::size_t i = 0; i < results.size(); ++i) {
      expect_near(results[i], precise[i], 4e-6, where);
      expect_same(results[i], first[i], where);
    }
    return results;
  });
}

TEST(VectorOps, ElementwiseFunctions) {
  const Tensor wide = (Var(noise({4099}, 1)) * 30).value();
  for (const Op& op :
       std::vector<Op>{[](const Var& x) { return exp(x); }, [](const Var& x) { return log(square(x)); },
                       [](const Var& x) { return sigmoid(x); }, [](const Var& x) { return tanh(x / 8); },
                       [](const Var& x) { return softplus(x); }, [](const Var& x) { return silu(x); },
                       [](const Var& x) { return gelu(x / 4); }})
    check_on_all_targets(op, wide);
}

TEST(VectorOps, ExpLogAndTanhKeepTheirDigitsOverTheWholeRange) {
  const auto check = [](const Op& op, const Tensor& at) {
    const Var ratios = Var(op(at).value().cast(DType::float64)) / op(at.cast(DType::float64));
    expect_near(ratios.value(), Tensor::full(at.shape(), 1), 5e-7);
  };
  const Tensor exponents = (Var(noise({5000}, 2)) * 87).value(), magnitudes = exp(exponents).value();
  check([](const Var& x) { return exp(x); }, exponents);
  check([](const Var& x) { return log(x); }, magnitudes);
  check([](const Var& x) { return log(x); }, (1 + Var(noise({999}, 3)) / 100).value());
  check([](const Var& x) { return tanh(x); }, magnitudes);
  expect_same(exp(floats({5}, {-HUGE_VAL, -200, 0, 89, HUGE_VAL})).value(),
              floats({5}, {0, 0, 1, HUGE_VAL, HUGE_VAL}));
  expect_same(log(floats({3}, {0, 1, HUGE_VAL})).value(), floats({3}, {-HUGE_VAL, 0, HUGE_VAL}));
  expect_near(log(floats({1}, {0x1p-140})).value(), {1}, {-97.040605});
  const Var nan = Tensor::scalar(NAN);
  for (const Var& y : {exp(nan), log(nan), log(Tensor::scalar(-1)), tanh(nan), sigmoid(nan), gelu(nan),
                       softplus(nan), sum(softmax(reshape(nan, {1})))})
    EXPECT_TRUE(std::isnan(y.value().item()));
}

TEST(VectorOps, RowsAndReductions) {
  for (const Index width : {3, 16, 50, 131}) {
    const Tensor x = noise({5, 19, width}, width), mask = noise({5, 1, width}, 7, 0.3);
    const Tensor scale = noise({width}, 8), labels = Tensor::full({5, 19}, 2, DType::int64);
    check_on_all_targets([&](const Var& in) { return softmax(in * 5, mask); }, x);
    check_on_all_targets([&](const Var& in) { return softmax_cross_entropy(in, labels); }, x);
    if (width > 3)
      check_on_all_targets(
          [&](const Var& in) { return layer_norm(in, scale.cast(in.dtype()), scale.cast(in.dtype())); }, x);
    check_on_all_targets(
        [](const Var& in) { return mean(in, {0, 2}, true) * max(in, {2}, true) - min(in, {1}, true); },
        (Var(x) / 10).value());
  }
}

TEST(VectorOps, BroadcastsSumsAndTransposesMatchPlainIndexing) {
  const Shape whole{3, 9, 2, 21};
  const Tensor x = noise(whole, 1);
  for (int kept = 0; kept < 16; ++kept) {
    Shape shape = whole;
    std::vector<int> axes;
    for (int axis = 0; axis < 4; ++axis) {
      if ((kept >> axis & 1) != 0) continue;
      shape = shape.with(axis, 1);
      axes.push_back(axis);
    }
    const Tensor small = noise(shape, 2);
    Numbers differences, sums(shape.size());
    for (Index i = 0; i < x.size(); ++i) {
      Index at = 0;
      for (int axis = 0; axis < 4; ++axis)
        at = at * shape[axis] + i / whole.from(axis + 1).size() % whole[axis] % shape[axis];
      differences.push_back(small.data<float>()[at] - x.data<float>()[i]);
      sums[at] += x.data<float>()[i];
    }
    expect_near((Var(small) - x).value(), whole, differences);
    expect_near((-(Var(x) - small)).value(), whole, differences);
    if (!axes.empty()) expect_near(sum(x, axes, true).value(), shape, sums);
  }
  std::vector<int> order{0, 1, 2, 3};
  while (std::ranges::next_permutation(order).found) {
    const Tensor turned = transpose(x, order).value();
    Numbers expected;
    for (Index i = 0; i < x.size(); ++i) {
      Index at = 0;
      for (int axis = 0; axis < 4; ++axis)
        at += i / turned.shape().from(axis + 1).size() % turned.shape()[axis] *
              whole.from(order[axis] + 1).size();
      expected.push_back(x.data<float>()[at]);
    }
    expect_near(turned, turned.shape(), expected, 0);
  }
}

}  // namespace
}  // namespace shardgrad::test
