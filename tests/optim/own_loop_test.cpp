// What a loop that is written by hand gets right by itself, and what it is told.

#include <set>

#include "dist/tables.h"
#include "shardgrad/core/base/warning_scope.h"
#include "shardgrad/dist/layers.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/optim/block_step.h"

namespace shardgrad::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class OwnLoop : public testing::Test {
 protected:
  static void descend(Optimizer& optimizer, const Variable& variable) {
    Tape tape;
    optimizer.minimize(tape, global_penalty(world(), variable));
  }

  std::vector<std::string> warnings_;
  detail::WarningScope scope_{[this](std::string_view text) { warnings_.emplace_back(text); }};
  VariableStore store_{world(), {.seed = 5}};
  Variable first_ = store_.variable("first", {1}), second_ = store_.variable("second", {1});
};

TEST_F(OwnLoop, APenaltyCountsOnce) {
  Optimizer optimizer(store_, Sgd{1});
  descend(optimizer, first_);
  expect_near(first_.to_tensor(), {1}, {-1});
}

TEST_F(OwnLoop, EachOptimizerCountsItsOwnStepsAcrossACheckpoint) {
  const Scratch folder;
  const Schedule doubling = [](Index steps) { return std::ldexp(1, static_cast<int>(steps)); };
  Optimizer one(store_, Adam{.rate = 1, .epsilon = 1e-12},
                {.schedule = doubling, .variables = named("first")});
  descend(one, first_);
  descend(one, first_);
  save_checkpoint(store_, folder / "saved");

  const VariableStore restored(world());
  const Variable first = restored.variable("first", {1}), second = restored.variable("second", {1});
  Checkpoint(folder / "saved", world()).restore(restored);
  Optimizer other(restored, Adam{.rate = 1, .epsilon = 1e-12},
                  {.schedule = doubling, .variables = named("second")});
  Tape tape;
  other.minimize(tape, global_penalty(world(), first + second));
  // On a constant gradient, Adam moves by its rate.
  EXPECT_NEAR(first.to_tensor().item(), -3, 1e-4);
  EXPECT_NEAR(second.to_tensor().item(), -1, 1e-4);
  EXPECT_EQ(other.steps(), 1);
  EXPECT_THAT(warnings_, testing::IsEmpty());
}

TEST_F(OwnLoop, CountsAreNotSharedThroughVariablesOrPhases) {
  {
    Optimizer both(store_, Sgd{1}), some(store_, Sgd{1}, {.variables = named("first")});
    for (int i = 0; i < 3; ++i) descend(both, first_);
    descend(some, first_);
    store_.variable("late", {1});
    EXPECT_EQ(both.steps(), 3);
    EXPECT_EQ(some.steps(), 1);
  }
  EXPECT_EQ(Optimizer(store_, Sgd{2}).steps(), 3);
  EXPECT_EQ(Optimizer(store_, Adam{}).steps(), 0);
}

TEST_F(OwnLoop, StoresThatTakeTurnsDropDifferently) {
  Optimizer outer(store_, Sgd{1});
  std::set<std::vector<float>> masks;
  const auto step = [&](Optimizer& optimizer, const Variable& variable) {
    Tape tape;
    const Var mask = dropout(Tensor::full({1, 128}, 1), 0.5);
    optimizer.minimize(tape, mask * variable);
    masks.insert(mask.value().to_vector<float>());
  };
  for (int i = 0; i < 3; ++i) {
    const VariableStore other(world(), {.seed = 5});
    const Variable variable = other.variable("first", {1});
    Optimizer inner(other, Sgd{1});
    step(inner, variable);
    step(outer, first_);
  }
  EXPECT_EQ(masks.size(), 6);
}

TEST_F(OwnLoop, TwoOptimizersCannotApplyOneGradient) {
  Optimizer one(store_, Sgd{1}), other(store_, Sgd{1});
  Tape tape;
  one.minimize(tape, first_ + second_);
  EXPECT_THAT([&] { other.apply(tape); }, FailsWith("another optimizer", "'first'"));
}

TEST_F(OwnLoop, WhatDoesNothingIsReportedOnce) {
  const DynamicVariable used = store_.dynamic_variable("used", 1);
  store_.dynamic_variable("unused", 1);
  Optimizer optimizer(store_, Sgd{1}, {.groups = {{named("frist"), Sgd{2}}}});
  for (int step = 0; step < 2; ++step) {
    Tape tape;
    optimizer.minimize(tape, first_ + sum(embedding_lookup(used, share_of(ids({1})))));
  }
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("'frist'"),
                                     AllOf(HasSubstr("'second', 'unused'"), Not(HasSubstr("'used'")))));
}

TEST_F(OwnLoop, ALossOffTheTapeOrInInferenceModeIsAnError) {
  Optimizer optimizer(store_, Sgd{1});
  const Var early = square(first_);
  Tape tape;
  EXPECT_THAT([&] { optimizer.minimize(tape, early); }, FailsWith("not on the tape"));
  store_.set_mode(Mode::inference);
  EXPECT_THAT([&] { descend(optimizer, first_); }, FailsWith("inference mode"));
  EXPECT_EQ(store_.step(), 0);
}

TEST_F(OwnLoop, ABlocksLossIsOneForEachExampleOrTheirSum) {
  Optimizer optimizer(store_, Sgd{1});
  BlockStep step(store_);
  const auto batch = step.prepare({2, 4}, [](Index, const Declaration&) { return Tensor::full({4, 1}, 1); });
  const auto train = [&](const std::function<Var(const Var&)>& reduce) {
    step.train(batch, optimizer, [&](const Tensor& x) { return reduce(x * Var(first_)); });
  };
  EXPECT_THAT([&] { train([](const Var& each) { return mean(each); }); },
              FailsWith("4 examples", "shape []"));
  EXPECT_THAT([&] { train([](const Var& each) { return each + Tensor::zeros({4}); }); }, FailsWith("[4, 4]"));
  EXPECT_THAT([&] { train([](const Var& each) { return stop_gradient(each); }); },
              FailsWith("not on the tape"));
  EXPECT_THAT([&] { train([](const Var& each) { return each + global_penalty(world(), each); }); },
              FailsWith("not for a block"));
  train([](const Var& each) { return sum(each); });
  expect_near(first_.to_tensor(), {1}, {-1});
}

TEST_F(OwnLoop, AValueTakenOutsideAStepStays) {
  Optimizer optimizer(store_, Sgd{1});
  const Tensor best = Var(first_).value();
  descend(optimizer, first_);
  expect_near(best, {1}, {0});
}

TEST_F(OwnLoop, PlainTapesDropByRankAndStepAlsoAfterARestore) {
  const Scratch folder;
  Optimizer optimizer(store_, Sgd{1});
  const auto step = [&] {
    Tape tape;
    const Var mask = dropout(Tensor::full({1, 128}, 1), 0.5);
    optimizer.minimize(tape, mask * first_);
    return mask.value().to_vector<float>();
  };
  const std::vector<float> before = step();
  save_checkpoint(store_, folder / "saved");
  const std::vector<float> after = step();
  Checkpoint(folder / "saved", world()).restore(store_);
  EXPECT_EQ(step(), after);
  EXPECT_NE(before, after);
  EXPECT_EQ(std::ranges::count(world().all_gather(after), after), 1);
}

TEST_F(OwnLoop, ReplicasMustStartAlike) {
  if (world().size() == 1) return;
  EXPECT_THAT([&] { store_.variable("own", {1}, {.initializer = world().rank()}); },
              FailsWith("'own'", "initial values"));
  EXPECT_THAT([&] { VariableStore(world(), {.seed = static_cast<std::uint64_t>(world().rank())}); },
              FailsWith("seeds"));
}

TEST_F(OwnLoop, ReplicasMustBeRestoredAndUpdatedAlike) {
  if (world().size() == 1) return;
  const bool leads = world().rank() == 0;
  const Scratch folder;
  save_checkpoint(store_, folder / "saved");
  const Checkpoint saved(folder / "saved", world());
  EXPECT_THAT([&] { saved.restore(store_, {.only = {leads ? "first" : "second"}}); },
              FailsWith("'first'", "'second'"));
  Optimizer uneven(store_, Sgd{leads ? 1.0 : 2.0}), even(store_, Sgd{1});
  EXPECT_THAT([&] { descend(uneven, first_); }, FailsWith("rates"));
  (leads ? first_ : second_).freeze();
  EXPECT_THAT([&] { descend(even, first_); }, FailsWith("freeze the same"));
  EXPECT_EQ(store_.step(), 0);
}

}  // namespace
}  // namespace shardgrad::test
