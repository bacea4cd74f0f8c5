#include <thread>

#include "core/checks.h"
#include "shardgrad/autograd/gradient_check.h"
#include "shardgrad/autograd/ops.h"

namespace shardgrad::test {
namespace {

TEST(Tape, SumsTheGradientsOfAValueUsedTwice) {
  Tape tape;
  const Var x = tape.watch(floats({2}, {1, 2})), unused = tape.watch(floats({1}, {5}));
  tape.backward(x * x + x + x * stop_gradient(x), 0.5);
  expect_near(tape.gradient(x), {2}, {2, 3.5});
  expect_near(tape.gradient(unused), {1}, {0});
}

// `add` hands one tensor to both operands, so a sum in place would change the other's gradient too.
TEST(Tape, KeepsSharedGradientsApart) {
  Tape tape;
  const Var a = tape.watch(floats({2}, {1, 2})), b = tape.watch(floats({2}, {3, 4}));
  const Var earlier = a * 10;
  tape.backward((a + b) + earlier);
  expect_near(tape.gradient(a), {2}, {11, 11});
  expect_near(tape.gradient(b), {2}, {1, 1});
}

TEST(Tape, RecordsOnlyItsOwnScopeAndThread) {
  EXPECT_EQ(Tape::current(), nullptr);
  {
    Tape outer;
    const Var x = outer.watch(Tensor::scalar(3));
    std::thread([&] { exp(x); }).join();
    exp(Var(Tensor::scalar(1)));
    {
      Tape inner;
      const Var y = inner.watch(Tensor::scalar(2));
      inner.backward(x * y);
      expect_near(inner.gradient(y), Shape{}, {3});
      expect_error({"does not watch"}, [&] { inner.gradient(x); });
    }
    outer.backward(x * 2);
    expect_near(outer.gradient(x), Shape{}, {2});
    ASSERT_EQ(outer.graph().size(), 2U);
    EXPECT_EQ(outer.graph()[1].op, "multiply");
    EXPECT_EQ(outer.graph()[1].inputs, (std::vector{0, -1}));
  }
  EXPECT_EQ(Tape::current(), nullptr);
}

TEST(Tape, RefusesMisuse) {
  Tape tape;
  const Var x = tape.watch(Tensor::scalar(3)), y = x * x;
  expect_error({"watch", "int64"}, [&] { tape.watch(ids({1})); });
  expect_error({"backward first"}, [&] { tape.gradient(x); });
  tape.backward(y);
  expect_error({"does not watch"}, [&] { tape.gradient(y); });
  expect_error({"already"}, [&] { tape.backward(y); });
}

// An op as a user writes it, whose slope is right for a factor of 3.
Var cube(const Var& x, double factor) {
  const Var value = stop_gradient(x);
  return record("cube", (value * value * value).value(), {x},
                [=](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, (factor * value * value * upstream).value());
                });
}

TEST(GradientCheck, PassesARightOpAndCatchesWrongOnes) {
  const auto error = [](double factor) {
    return gradient_error([=](const std::vector<Var>& x) { return cube(x[0], factor); }, {noise({5}, 1)});
  };
  EXPECT_LT(error(3), 1e-8);
  EXPECT_GT(error(3.001), 1e-5);
  EXPECT_EQ(error(NAN), HUGE_VAL);
}

TEST(Tape, NamesTheOpThatGivesAGradientOfTheWrongShape) {
  Tape tape;
  const Var y = record("mine", Tensor::scalar(1), {tape.watch(Tensor::zeros({3}))},
                       [](const Tensor& upstream, const InputGradients& inputs) { inputs.add(0, upstream); });
  expect_error({"mine", "input 0", "[3]"}, [&] { tape.backward(y); });
}

TEST(Dropout, ZeroesItsShareAndKeepsTheMean) {
  const Tensor ones = Tensor::full({200, 51}, 1);
  expect_same(dropout(ones, 0.25).value(), ones);
  const Tape tape{Random(1)};
  const Tensor first = dropout(ones, 0.25).value();
  EXPECT_NEAR(mean(equal(first, Tensor::scalar(0))).value().item(), 0.25, 0.015);
  EXPECT_NEAR(mean(first).value().item(), 1, 0.02);
  EXPECT_NE(bits(dropout(ones, 0.25).value()), bits(first));
}

TEST(Dropout, DependsOnTheExampleAndNotOnTheBlock) {
  const auto dropped = [](Index first, Index rows) {
    const Tape tape(Random(1), first);
    return dropout(Tensor::full({rows, 3, 7}, 1), 0.5).value();
  };
  expect_same(dropped(6, 4), dropped(0, 10).rows(6, 10));
}

}  // namespace
}  // namespace shardgrad::test
