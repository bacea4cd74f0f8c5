#include "core/checks.h"
#include "shardgrad/dist/attention.h"
#include "shardgrad/dist/running_state.h"
#include "shardgrad/optim/block_step.h"
#include "shardgrad/optim/rules.h"
#include "support/harness.h"

namespace shardgrad::test {
namespace {

TEST(Layers, AShapeErrorNamesTheLayer) {
  const VariableStore store(world());
  const Var x = Tensor::zeros({2, 3, 5});
  const Mlp tower(store / "tower", {4, 2});
  const TransformerBlock block(store / "block", 4);
  const MultiHeadAttention attention(store / "attend", 5, 1);
  const BatchNorm norm(store / "norm", 4);
  expect_error({"Dense 'tower/0'", "[..., 4]", "[2, 3, 5]"}, [&] { tower(x); });
  expect_error({"'block/attention_norm'", "[2, 3, 5]"}, [&] { block(x); });
  expect_error({"BatchNorm 'norm'"}, [&] { norm(x); });
  expect_error({"'attend'", "[3, 2]"}, [&] { attention(x, x, {.present = Tensor::zeros({3, 2})}); });
  expect_error({"'odd'", "2 heads"}, [&] { MultiHeadAttention(store / "odd", 5, 2); });
}

TEST(Layers, MaskedAttentionEqualsAttentionOverWhatIsLeft) {
  const VariableStore store(world());
  const TransformerBlock block(store / "block", 8);
  const Var x = noise({2, 5, 8}, 1), first_three = slice(x, 1, 0, 3);
  const Tensor present = floats({2, 5}, {1, 1, 1, 0, 0, 1, 1, 1, 0, 0});
  expect_near(slice(block(x, {.present = present}), 1, 0, 3).value(), block(first_three).value());
  const Var causal = block(x, {.causal = true});
  expect_near(slice(causal, 1, 0, 3).value(), block(first_three, {.causal = true}).value());
  expect_near(slice(causal, 1, 2, 3).value(), slice(block(first_three), 1, 2, 3).value());
  expect_near(slice(block(x, {present, true}), 1, 0, 3).value(), slice(causal, 1, 0, 3).value());
  EXPECT_NE(numbers(slice(causal, 1, 0, 3).value()), numbers(block(first_three).value()));
}

TEST(Layers, PackedSequencesAreAttendedToOneByOne) {
  const VariableStore store(world());
  const TransformerBlock block(store / "block", 8);
  const Var x = noise({30, 8}, 1);
  const std::vector<Index> splits{0, 1, 8, 30};
  for (const bool causal : {false, true}) {
    const Var packed = block(x, {.causal = causal, .splits = splits});
    for (std::size_t i = 1; i < splits.size(); ++i) {
      const auto alone = [&](const Var& all) {
        return reshape(slice(all, 0, splits[i - 1], splits[i]), {1, splits[i] - splits[i - 1], 8});
      };
      expect_near(alone(packed).value(), block(alone(x), {.causal = causal}).value());
    }
  }
  expect_error({"'block/attention'", "0 to 29", "[30, 8]"}, [&] { block(x, {.splits = {0, 29}}); });
}

struct ObservedRows {
  Tensor values;
  Index size() const { return values.shape()[0]; }
};

TEST(RunningState, TakesObservationsInBlockOrderAndOnlyFromStepsThatSucceed) {
  const VariableStore store(world(), {.partitioner = fixed_shards(2)});
  const RunningState digits(
      store, "digits", Tensor::zeros({1}, DType::int64),
      [](const Tensor& state, const Tensor& digit) { return (Var(state) * 10 + digit).value(); });
  Optimizer optimizer(store, Sgd());
  BlockStep step(store);
  const auto batch =
      step.prepare({5, 1}, [](Index block, const Declaration&) { return ObservedRows{ids({block + 1})}; });
  const auto observe = [&](const ObservedRows& rows) {
    digits.observe(rows.values);
    return Var(Tensor::scalar(0));
  };
  step.train(batch, optimizer, observe);
  expect_same(digits.value(), ids({12345}));
  step.evaluate(batch, observe);
  EXPECT_THROW(
      step.train(batch, optimizer, [&](const ObservedRows& rows) { return observe(rows) + HUGE_VAL; }),
      NonFiniteError);
  expect_same(digits.value(), ids({12345}));
  const Tape tape;
  digits.observe(ids({0}));
  expect_same(digits.value(), ids({12345 * std::llround(std::pow(10, world().size()))}));
}

TEST(BatchNorm, TrainsOnTheBlocksStatisticsAndScoresOnTheRunningOnes) {
  const VariableStore store(world());
  const BatchNorm norm(store / "norm", 1, {.momentum = 0.5, .epsilon = 1e-12});
  Optimizer optimizer(store, Sgd{0});
  BlockStep step(store);
  // Block b holds 4b - 1 and 4b + 1, sixteen times each.
  const auto batch = step.prepare({2, 32}, [](Index block, const Declaration&) {
    return ObservedRows{
        (reshape(broadcast_to(floats({2}, {-1, 1}), {16, 2}), {32, 1}) + 4.0 * static_cast<double>(block))
            .value()};
  });
  EXPECT_NEAR(
      step.train(batch, optimizer, [&](const ObservedRows& rows) { return square(norm(rows.values)); })
          .mean_loss(),
      1, 1e-6);
  const double variance = 0.25 + 0.75 * 32 / 31;
  expect_near(Variable(store.get("norm/statistics")).to_tensor(), {2, 1}, {2, variance});
  expect_near(norm(floats({2, 1}, {3, 100})).value(), {2, 1},
              {1 / std::sqrt(variance), 98 / std::sqrt(variance)});
}

}  // namespace
}  // namespace shardgrad::test
