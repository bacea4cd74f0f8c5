#include <array>
#include <cmath>

#include "io/saving.h"
#include "shardgrad/io/checkpoint_series.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Initializer must_not_run() {
  return Initializer([](const InitialRows& piece, Tensor&) {
    if (!piece.rows.empty()) fail("the initializer ran");
  });
}

// Steps in which the first rank alone has gradients, so that the rank count cannot matter.
void train(const VariableStore& store, Optimizer& optimizer, Index steps) {
  for (Index i = 0; i < steps; ++i) {
    std::vector<SparseGradient> gradients;
    for (const AnyVariable& variable : store.variables()) {
      const Tensor ids = Tensor::of<Index>({0, 1 + store.step(), 6});
      if (store.communicator().rank() == 0)
        gradients.push_back({variable, {ids, counting({3, 3}, store.step() - 3.5)}});
    }
    optimizer.apply(gradients);
  }
}

TEST(Checkpoint, RestoresOntoAnyRanksAndPartitions) {
  struct Layout {
    int ranks;
    Index partitions;  // none for a plain variable
  };
  const std::vector<std::pair<Layout, Layout>> moves = {{{4, 4}, {1, 1}}, {{1, 1}, {4, 4}},  {{4, 4}, {2, 2}},
                                                        {{3, 3}, {5, 5}}, {{2, 7}, {3, 11}}, {{2, 0}, {3, 4}},
                                                        {{5, 3}, {2, 0}}};
  // The first spans several checksums, which its rows do not line up with.
  const std::vector<std::pair<Shape, DType>> kinds = {{{100003, 7}, DType::float32},
                                                      {{13, 2, 3}, DType::float64},
                                                      {{2}, DType::int32},
                                                      {{}, DType::int64},
                                                      {{0, 4}, DType::float32}};
  const Tensor keys = Tensor::of<Index>({0, -1, -2, INT64_MIN, INT64_MAX}), rows = counting({5, 2}, 1);
  const Scratch scratch;
  for (const auto& move : moves) {
    const auto make = [&](const Communicator& ranks, Index partitions) {
      const VariableStore store(ranks,
                                {.partitioner = partitions > 0 ? fixed_shards(partitions) : Partitioner()});
      for (const auto& [shape, dtype] : kinds) (store / "50% of").variable("", shape, {.dtype = dtype});
      store.dynamic_variable("keyed", 2);
      store.dynamic_variable("empty", 1);
      return store;
    };
    on_ranks(move.first.ranks, [&](const Communicator& ranks) {
      const VariableStore store = make(ranks, move.first.partitions);
      for (std::size_t i = 0; i < kinds.size(); ++i)
        Variable(store.variables()[i]).assign(counting(kinds[i].first, 5, kinds[i].second));
      DynamicVariable(store.get("keyed")).upsert(keys, rows);
      save_checkpoint(store, scratch / "saved");
    });
    on_ranks(move.second.ranks, [&](const Communicator& ranks) {
      const VariableStore store = make(ranks, move.second.partitions);
      const DynamicVariable keyed(store.get("keyed"));
      keyed.upsert(Tensor::of<Index>({77}), counting({1, 2}));
      const Checkpoint saved(scratch / "saved", ranks);
      saved.verify();
      saved.restore(store)->assert_consumed();
      for (std::size_t i = 0; i < kinds.size(); ++i)
        EXPECT_TRUE(numbers(store.variables()[i]) == numbers(counting(kinds[i].first, 5))) << i;
      EXPECT_EQ(keyed.size(), 5);
      EXPECT_EQ(numbers(keyed.lookup(keys).values), numbers(rows));
    });
  }
}

TEST(Checkpoint, TwoStepsAndTwoMoreGiveTheBitsOfFourWithEveryRule) {
  const std::vector<Rule> rules = {
      Sgd{}, Momentum{}, Momentum{.nesterov = true}, Adagrad{}, RowwiseAdagrad{}, Adam{}, AdamW{}, Ftrl{}};
  const auto make = [](const Communicator& ranks) {
    const VariableStore store(ranks);
    store.variable("plain", {7, 3}, {.initializer = "normal"});
    store.variable("split", {7, 3}, {.initializer = "normal", .partitioner = fixed_shards(ranks.size())});
    store.dynamic_variable("keyed", 3);
    return store;
  };
  const Scratch scratch;
  on_ranks(3, [&](const Communicator& ranks) {
    for (std::size_t r = 0; r < rules.size(); ++r) {
      const VariableStore store = make(ranks);
      Optimizer optimizer(store, rules[r]);
      train(store, optimizer, 2);
      save_checkpoint(store, scratch / std::to_string(r));
    }
  });
  on_ranks(2, [&](const Communicator& ranks) {
    for (std::size_t r = 0; r < rules.size(); ++r) {
      const VariableStore unbroken = make({});
      Optimizer optimizer(unbroken, rules[r]);
      train(unbroken, optimizer, 4);

      const auto resumed = [&](Index steps_before, bool training_state) {
        const VariableStore store = make(ranks);
        Optimizer again(store, rules[r]);
        train(store, again, steps_before);
        Checkpoint(scratch / std::to_string(r), ranks).restore(store, {.training_state = training_state});
        train(store, again, 2);
        return store.digest();
      };
      EXPECT_EQ(resumed(0, true), unbroken.digest()) << r;
      EXPECT_EQ(resumed(3, true), unbroken.digest()) << r;
      // Without the state the step is the same here, so only the slots can make a difference.
      EXPECT_EQ(resumed(2, false) == unbroken.digest(), r == 0) << r;
    }
  });
}

// Each test finds a checkpoint of a/w, a/b and table, saved at step 1 with Adam's slots.
class Choosing : public testing::Test {
 protected:
  void SetUp() override {
    (source_ / "a").variable("w", {7, 3}, {.initializer = "normal", .partitioner = fixed_shards(3)});
    (source_ / "a").variable("b", {7, 3}, {.initializer = "normal"});
    source_.dynamic_variable("table", 3);
    Optimizer optimizer(source_, Adam{});
    train(source_, optimizer, 1);
    save_checkpoint(source_, scratch_ / "all");
  }
  Checkpoint saved(const std::string& name = "all") const { return Checkpoint(scratch_ / name, world()); }

  Scratch scratch_;
  VariableStore source_{world()}, store_{world()};
};

TEST_F(Choosing, AMismatchIsAnErrorBeforeAnythingChanges) {
  const Variable w = store_.variable("a/w", {7, 3});
  EXPECT_THAT([&] { saved().restore(store_); }, FailsWith<InputError>("lacks", "'a/b'", "'table'"));
  EXPECT_THAT([&] { saved().restore(store_, {.only = {"a/w", "z*"}}); },
              FailsWith<InputError>("matches 'z*'"));
  store_.variable("a/extra", {1});
  EXPECT_THAT([&] { saved().restore(store_); }, FailsWith<InputError>("no variable 'a/extra'"));
  EXPECT_THAT([&] { saved().restore(store_, {.only = {"a/[we]*"}}); },
              FailsWith<InputError>("no variable 'a/extra'"));
  store_.variable("a/b", {7, 3}, {.dtype = DType::float64});
  EXPECT_THAT([&] { saved().restore(store_); }, FailsWith<InputError>("'a/b'", "float64", "float32"));
  store_.dynamic_variable("table", 4);
  EXPECT_THAT([&] { saved().restore(store_, {.only = {"table"}}); },
              FailsWith<InputError>("'table'", "4]", "3]"));
  EXPECT_THAT(numbers(w), testing::Each(0));
  EXPECT_EQ(store_.step(), 0);
}

TEST_F(Choosing, APartialRestoreReportsWhatItMatched) {
  const Variable w = store_.variable("a/w", {7, 3}), b = store_.variable("a/b", {8, 3}, {.initializer = 2});
  store_.variable("new", {1});
  const auto report = saved().restore(store_, {.partial = true});
  EXPECT_THAT(report->matched, ElementsAre("a/w"));
  EXPECT_THAT(report->mismatched, ElementsAre("a/b"));
  EXPECT_THAT(report->missing, ElementsAre("new"));
  EXPECT_THAT(report->unused, ElementsAre("table"));
  EXPECT_THAT([&] { report->assert_consumed(); }, FailsWith("'table'"));
  EXPECT_EQ(numbers(w), numbers(source_.get("a/w")));
  EXPECT_THAT(numbers(b), testing::Each(2));
}

TEST_F(Choosing, SavesAndRestoresByPatternUnderOtherNames) {
  const std::string large(100'000, '\xFF');  // more than an HDF5 attribute holds
  save_checkpoint(source_, scratch_ / "some",
                  {.only = {"a/*"},
                   .rename = [](const std::string& name) { return "old/" + name; },
                   .training_state = false,
                   .metadata = {{"note", large}}});
  ASSERT_EQ(saved("some").variables().size(), 2U);
  EXPECT_THAT(saved("some").variables()[0].slots, IsEmpty());
  EXPECT_TRUE(saved("some").metadata().at("note") == large);

  const Variable w = store_.variable("w", {7, 3}), other = store_.variable("other", {1}, {.initializer = 9});
  saved("some").restore(store_,
                        {.only = {"*/w"}, .rename = [](const std::string& name) { return name.substr(6); }});
  EXPECT_EQ(numbers(w), numbers(source_.get("a/w")));
  EXPECT_THAT(numbers(other), ElementsAre(9));
  EXPECT_EQ(store_.step(), 0);

  const Renaming clash = [](const std::string&) { return "w"; };
  EXPECT_THAT([&] { save_checkpoint(source_, scratch_ / "no", {.rename = clash}); },
              FailsWith("two variables"));
  EXPECT_THAT([&] { saved().restore(store_, {.rename = clash}); }, FailsWith("two saved variables"));
  EXPECT_THAT([&] { save_checkpoint(source_, scratch_ / "no", {.only = {"z"}}); }, FailsWith("matches 'z'"));
}

TEST_F(Choosing, ADelayedRestoreSkipsInitializers) {
  const auto report = saved().restore(store_, {.delayed = true});
  const Variable w =
      store_.variable("a/w", {7, 3}, {.initializer = must_not_run(), .partitioner = fixed_shards(2)});
  EXPECT_THAT(w.slot_names(), ElementsAre("m", "v"));
  EXPECT_THAT([&] { report->assert_consumed(); }, FailsWith("'a/b'", "'table'"));
  EXPECT_THAT([&] { store_.variable("a/b", {3, 7}); }, FailsWith("'a/b'", "[3, 7]", "[7, 3]"));
  store_.variable("a/b", {7, 3}, {.initializer = must_not_run()});
  store_.dynamic_variable("table", 3, {.initializer = must_not_run()});
  report->assert_consumed();
  EXPECT_EQ(store_.digest(), source_.digest());
  EXPECT_EQ(store_.step(), 1);
  EXPECT_THAT(numbers(store_.variable("later", {1}, {.initializer = 4})), ElementsAre(4));
  EXPECT_THAT([&] { report->assert_consumed(); }, FailsWith("'later'"));
}

TEST_F(Choosing, OpensAVariableByNameAlone) {
  const Tensor key = Tensor::of<std::int32_t>({-5});
  source_
      .dynamic_variable("odd", 2,
                        {.dtype = DType::float64,
                         .key_type = DType::int32,
                         .trainable = false,
                         .default_row = Tensor::of<double>({-HUGE_VAL, 0.1}),
                         .owner = 1})
      .upsert(key, counting({1, 2}, 3, DType::float64));
  save_checkpoint(source_, scratch_ / "all");
  for (const SavedVariable& variable : saved().variables())
    saved().load(store_, variable.name, variable.name == "a/w");
  EXPECT_EQ(store_.digest(), source_.digest());
  EXPECT_THAT(store_.get("a/w").slot_names(), ElementsAre("m", "v"));
  EXPECT_THAT(store_.get("a/b").slot_names(), IsEmpty());
  const DynamicVariable odd(store_.get("odd"));
  EXPECT_FALSE(odd.trainable());
  EXPECT_THAT(numbers(odd.lookup(Tensor::of<std::int32_t>({-5, 6})).values),
              ElementsAre(3, 4, -HUGE_VAL, 0.1));
  EXPECT_THAT([&] { saved().load(store_, "z"); }, FailsWith<InputError>("no variable 'z'"));
}

TEST(Checkpoint, RowsWithoutAUsableAgeCountAsNew) {
  const Scratch scratch;
  const auto idle = [](const VariableStore& store, Index steps) {
    Optimizer optimizer(store, Sgd{});
    for (Index i = 0; i < steps; ++i) optimizer.apply(std::vector<SparseGradient>());
  };
  on_ranks(1, [&](const Communicator&) {
    for (const Index saved_ttl : {0, 8}) {
      const VariableStore source, store;
      idle(source, 40);
      source.dynamic_variable("table", 1, {.limits = {.ttl_steps = saved_ttl}})
          .upsert(Tensor::of<Index>({1}), counting({1, 1}));
      save_checkpoint(source, scratch / "saved");
      const DynamicVariable table = store.dynamic_variable("table", 1, {.limits = {.ttl_steps = 8}});
      // Either the ages are missing, or the store does not take over the step that they count from.
      Checkpoint(scratch / "saved")
          .restore(store, {.only = std::vector<std::string>(saved_ttl > 0 ? 1 : 0, "table")});
      for (Index step = 1; step <= 12; ++step) {
        idle(store, 1);
        table.upsert(Tensor::of<Index>({2}), counting({1, 1}));
        if (step == 7 || step == 12) {
          EXPECT_EQ(table.size(), step == 7 ? 2 : 1) << saved_ttl;
        }
      }
    }
  });
}

TEST(CheckpointSeries, KeepsTheNewestAndTheSparedOne) {
  const Scratch scratch;
  const VariableStore store(world());
  store.dynamic_variable("table", 3);
  Optimizer optimizer(store, Sgd{});
  const CheckpointSeries series(scratch / "run", world(), 2);
  EXPECT_FALSE(series.restore_newest(store));
  write_file(world(), scratch / "run/step-0", "not a checkpoint");
  for (int step = 1; step <= 5; ++step) {
    train(store, optimizer, 1);
    series.save(store, {}, 2);
  }
  EXPECT_THAT(series.steps(), ElementsAre(2, 4, 5));
  EXPECT_THAT(names_in(scratch / "run"), ElementsAre(".lock", "step-0", "step-2", "step-4", "step-5"));
  train(store, optimizer, 1);
  EXPECT_TRUE(series.restore_newest(store));
  EXPECT_EQ(store.step(), 5);
}

}  // namespace
}  // namespace shardgrad::test
