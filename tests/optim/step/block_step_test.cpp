#include "shardgrad/optim/block_step.h"

#include <cmath>
#include <numeric>

#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/layers.h"
#include "support/harness.h"

namespace shardgrad::test {
namespace {

struct Clicks {
  Tensor ids, labels;

  Index size() const { return labels.defined() ? labels.size() : 0; }
};

// Blocks are uneven, and some are empty.
Clicks draw_clicks(const Random& draws) {
  std::vector<Index> ids;
  std::vector<float> labels;
  for (Index i = 0; i < static_cast<Index>(draws.below(9, 1000)); ++i) {
    ids.push_back(static_cast<Index>(draws.below(40, i)));
    labels.push_back(static_cast<float>(ids.back() % 2));
  }
  return {Tensor::of(ids), Tensor::of(labels).reshaped({std::ssize(labels), 1})};
}

struct Loop {
  explicit Loop(const Communicator& ranks) : store(ranks, {.seed = 3}) {}

  PreparedBatch<Clicks> prepare(Index number) {
    return step.prepare({.blocks = 7, .block_size = 8}, [&](Index block, const Declaration& ids) {
      Clicks clicks = draw_clicks(step.random(number, block));
      ids.add(table, clicks.ids);
      return clicks;
    });
  }
  Var logits(const Clicks& clicks) const { return tower(embedding_lookup(table, clicks.ids)); }
  StepResult train(const PreparedBatch<Clicks>& batch) {
    return step.train(batch, optimizer, [&](const Clicks& clicks) {
      return sigmoid_cross_entropy(logits(clicks), clicks.labels);
    });
  }

  VariableStore store;
  DynamicVariable table = store.dynamic_variable("table", 4, {.limits = {.min_count = 2, .max_keys = 36}});
  Mlp tower{store / "tower", {4, 8, 1}, {.dropout = 0.2}};
  Optimizer optimizer{store, Adam{.rate = 0.05}, {.clip_norm = 0.1}};
  BlockStep step{store};
};

TEST(BlockStep, LearnsToTheSameBitsOnAnyRanksAndThreads) {
  const auto run_on = [](const Communicator& ranks, int threads) {
    const int before = thread_count();
    set_thread_count(threads);
    Loop loop(ranks);
    StepResult last;
    while (loop.store.step() < 60) last = loop.train(loop.prepare(loop.store.step()));
    EXPECT_LT(last.mean_loss(), 0.45);
    set_thread_count(before);
    return std::tuple(loop.store.digest(), last.loss_sum, last.examples);
  };
  const auto alone = run_on({}, 1);
  EXPECT_EQ(run_on(world(), 1), alone);
  EXPECT_EQ(run_on(world(), 2), alone);
}

TEST(BlockStep, BatchesMayBePreparedAheadAndUsedAgain) {
  Loop in_turn(world()), ahead(world());
  std::vector<PreparedBatch<Clicks>> batches;
  // Only some ranks prepare before the others train, which would hang if it were a collective.
  for (Index number = 0; world().rank() == 0 && number < 5; ++number)
    batches.push_back(ahead.prepare(number));
  for (Index number = 0; number < 5; ++number) {
    if (world().rank() != 0) batches.push_back(ahead.prepare(number));
    const std::string before = ahead.store.digest();
    ahead.step.evaluate(batches[number], [&](const Clicks& clicks) { return ahead.logits(clicks).value(); });
    EXPECT_EQ(ahead.store.digest(), before);
    ahead.train(batches[number]);
    in_turn.train(in_turn.prepare(number));
  }
  EXPECT_EQ(ahead.store.digest(), in_turn.store.digest());
}

TEST(BlockStep, AppliesTheGradientOfTheMeanOverAllBlocks) {
  const VariableStore store(world(), {.partitioner = fixed_shards(2)});
  const Variable table = store.variable("table", {4, 1});
  Optimizer optimizer(store, Sgd{.rate = 1});
  BlockStep step(store);
  // The last block declares row 3 and has no examples.
  const std::vector<std::vector<Index>> ids = {{0, 1}, {0}, {0, 2}, {}};
  const auto batch =
      step.prepare({.blocks = 4, .block_size = 2}, [&](Index block, const Declaration& declaration) {
        declaration.add(table, Tensor::of(block == 3 ? std::vector<Index>{3} : ids[block]));
        return ids[block];
      });
  const StepResult result = step.train(batch, optimizer, [&](const std::vector<Index>& block) {
    return 10 * embedding_lookup(table, Tensor::of(block)) + 1;
  });
  EXPECT_EQ(result.examples, 5);
  EXPECT_EQ(result.mean_loss(), 1);
  EXPECT_THAT(table.to_tensor().to_vector<float>(), testing::ElementsAre(-6, -2, -2, 0));
}

// The sum over blocks [begin, end) along the documented tree.
float tree_sum_of(const std::function<float(Index)>& of_block, Index begin, Index end) {
  if (end - begin == 1) return of_block(begin);
  Index half = 1;
  while (2 * half < end - begin) half *= 2;
  return tree_sum_of(of_block, begin, begin + half) + tree_sum_of(of_block, begin + half, end);
}

TEST(BlockStep, AddsRowGradientsAlongTheTreeOfBlocks) {
  constexpr Index kIds = 64;
  const int threads_before = thread_count();
  for (const auto& [blocks, threads] : {std::pair{2, 1}, {7, 3}, {37, 1}, {37, 3}}) {
    set_thread_count(threads);
    const auto gradient = [](Index block, Index id) {
      const Random draws = Random(id).fork(block);
      return draws.uniform(0) * kIds < static_cast<double>(id)
                 ? static_cast<float>(std::exp(9 * draws.normal(1) / 4))
                 : 0;
    };
    const VariableStore store(world());
    const DynamicVariable table = store.dynamic_variable("table", 3, {.initializer = 0});
    Optimizer optimizer(store, Sgd{.rate = 1});
    BlockStep step(store);
    // The batch counts as 64 examples, so that its mean rounds nothing.
    struct Uses {
      Tensor ids, factors;
      Index examples = 0;
      Index size() const { return examples; }
    };
    const auto batch = step.prepare_later(
        {.blocks = blocks, .block_size = 64}, [&](Index block, const Declaration& declaration) {
          std::vector<Index> ids;
          std::vector<float> factors;
          for (Index id = 0; id < kIds; ++id) {
            if (gradient(block, id) == 0) continue;
            ids.push_back(id);
            factors.push_back(gradient(block, id));
          }
          Uses uses{Tensor::of(ids), Tensor::of(factors).reshaped({-1, 1}), block == 0 ? 65 - blocks : 1};
          declaration.add(table, uses.ids);
          return uses;
        });
    Index votes = 0;
    step.train(batch, optimizer,
               [&](const Uses& uses) { return sum(embedding_lookup(table, uses.ids) * uses.factors); },
               {{2}, [&](std::span<const Index> sums) { votes = sums[0]; }});
    EXPECT_EQ(votes, 2 * world().size());
    for (Index id = 0; id < kIds; ++id) {
      const float expected = tree_sum_of([&](Index block) { return gradient(block, id); }, 0, blocks);
      EXPECT_EQ(table.sparse_read(Tensor::of<Index>({id})).data<float>()[2], -expected / 64)
          << blocks << " blocks, id " << id;
    }
  }
  set_thread_count(threads_before);
}

TEST(BlockStep, StepsTooSmallFor16BitRowsAddUpOnAverage) {
  constexpr Index kRows = 500, kSteps = 100;
  const VariableStore store(world());
  const DynamicVariable table =
      store.dynamic_variable("table", 5, {.initializer = 1, .precision = Precision::bf16});
  Optimizer optimizer(store, Sgd{.rate = 1});
  std::vector<Index> mine(world().rank() == 0 ? kRows : 0);
  std::iota(mine.begin(), mine.end(), 0);
  const Tensor ids = Tensor::of(mine);
  // The numbers just above 1 are 1/128 apart.
  for (Index i = 0; i < kSteps; ++i) optimizer.apply({{table, {ids, Tensor::full({ids.size(), 5}, -0.001)}}});
  const std::vector<float> values = table.sparse_read(ids).to_vector<float>();
  for (const float value : values) EXPECT_EQ(value * 128, std::round(value * 128));
  if (!values.empty()) {
    EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0) / (5 * kRows), 1.1, 0.002);
  }
  table.upsert(Tensor::of<Index>({0}), Tensor::full({1, 5}, 1.005));
  EXPECT_THAT(table.sparse_read(Tensor::of<Index>({0})).to_vector<float>(), testing::Each(1 + 1.0F / 128));
}

TEST(BlockStep, AFailureInOneBlockReachesEveryRankAndMovesNothing) {
  Loop loop(world());
  for (int i = 0; i < 20; ++i) loop.train(loop.prepare(0));
  const std::string before = loop.store.digest();
  const auto unreadable =
      loop.step.prepare({.blocks = 7, .block_size = 8}, [](Index block, const Declaration&) {
        if (block == 5) fail<InputError>("block 5 is unreadable");
        return Clicks();
      });
  EXPECT_THAT([&] { loop.train(unreadable); }, FailsWith<InputError>("block 5 is unreadable"));
  const auto too_large = loop.step.prepare({.blocks = 1, .block_size = 1}, [](Index, const Declaration&) {
    return Clicks{Tensor(), Tensor::zeros({2, 1})};
  });
  EXPECT_THAT([&] { loop.train(too_large); }, FailsWith("2 examples", "block size of 1"));

  const auto train_with = [&](const std::function<Var(const Clicks&)>& loss) {
    loop.step.train(loop.prepare(0), loop.optimizer, loss);
  };
  EXPECT_THAT(
      [&] {
        train_with([&](const Clicks&) { return embedding_lookup(loop.table, Tensor::of<Index>({99})); });
      },
      FailsWith("99", "not declared"));
  EXPECT_THAT([&] { train_with([&](const Clicks& clicks) { return loop.logits(clicks) * NAN; }); },
              FailsWith<NonFiniteError>("not finite"));
  EXPECT_EQ(loop.store.digest(), before);
  EXPECT_EQ(loop.store.step(), 20);
}

TEST(BlockStep, RefusesABatchThatDoesNotFit) {
  Loop loop(world());
  const auto empty = [](Index, const Declaration&) { return Clicks(); };
  if (world().size() > 1) {
    EXPECT_THAT(
        [&] { loop.train(loop.step.prepare({.blocks = 1 + world().rank(), .block_size = 1}, empty)); },
        FailsWith("different numbers of blocks"));
  }
  const auto early = loop.prepare(0);
  loop.store.dynamic_variable("late", 2);
  EXPECT_THAT([&] { loop.train(early); }, FailsWith("prepare it again"));
}

}  // namespace
}  // namespace shardgrad::test
