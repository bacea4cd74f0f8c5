#include "shardgrad/optim/optimizer.h"
#include "dist/tables.h"
#include "optim/rules.h"
#include "shardgrad/dist/layers.h"

namespace shardgrad::test {
namespace {

Tensor column(const Numbers& values) { return floats({std::ssize(values), 1}, values); }

// The gradient is spread over the ranks.
double step(Optimizer& optimizer, const AnyVariable& table, const std::vector<Index>& rows,
            const Tensor& gradient) {
  return optimizer.apply({{table, share_of({ids(rows), gradient})}});
}

void expect_column(const AnyVariable& table, const Numbers& expected, const Where& where = Where::current()) {
  expect_near(table.sparse_read(first_ids(std::ssize(expected))), column(expected), 1e-6, where);
}

TEST(OptimizerPitfall, ARepeatedIdIsUpdatedOnce) {
  const auto term = [](const AnyVariable& table, const Tensor& gradients) {
    return sum(embedding_lookup(table, Tensor::zeros({gradients.size()}, DType::int64)) * gradients);
  };
  const Tensor both = column({1, 2});
  const auto on_last_rank = [](const Tensor& all) { return is_last_rank() ? all : all.rows(0, 0); };
  const std::vector<std::pair<Tensor, Tensor>> ways{{on_last_rank(both), column({})},
                                                    {on_last_rank(column({1})), on_last_rank(column({2}))},
                                                    {share_of(both), column({})}};
  for (const std::pair<Tensor, Tensor>& way : ways) {
    on_each_kind(column({1}), [&](const VariableStore& store, const AnyVariable& table) {
      Tape tape;
      const Var first = term(table, way.first), second = term(table, way.second);
      EXPECT_DOUBLE_EQ(Optimizer(store, Adagrad{0.1, 0.1}).minimize(tape, first + second), 3);
      expect_column(table, {0.900551});
      expect_near(table.read_slot("accumulator", ids({0})), {1, 1}, {9.1});
    });
  }
}

TEST(OptimizerPitfall, SparseAndDenseGradientsOfOneVariableAdd) {
  on_each_kind(column({1, 1, 1}), [](const VariableStore& store, const AnyVariable& table) {
    if (table.is_dynamic()) return;
    Tape tape;
    const Var sparse = sum(square(embedding_lookup(table, ids({1})))), dense = sum(square(Variable(table)));
    tape.backward(sparse + dense);
    expect_near(to_dense(gradient_of(tape, table), 3), column({2, 4, 2}));
    const double norm = Optimizer(store, Sgd{1.0 / world().size()}).apply(tape);
    EXPECT_DOUBLE_EQ(norm, std::sqrt(24.0 * world().size() * world().size()));
    expect_column(table, {-1, -3, -1});
  });
}

TEST(OptimizerPitfall, GradientsDoNotScaleWithTheRankCount) {
  on_each_rank_count([](const Communicator& ranks) {
    for (const bool dense : {false, true}) {
      on_each_kind(
          column({0}),
          [&](const VariableStore& store, const AnyVariable& table) {
            const Tensor x = share_of(column({1, 2, 6}), ranks);
            Tape tape;
            const Var w = dense && !table.is_dynamic()
                              ? Var(Variable(table))
                              : embedding_lookup(table, Tensor::zeros({x.size()}, DType::int64));
            Optimizer(store, Sgd{1}).minimize(tape, global_mean(ranks, x * w));
            expect_column(table, {-3});
          },
          ranks);
    }
  });
}

TEST(OptimizerPitfall, OneRowOnManyRanksCountsOnce) {
  on_each_kind(column({0}), [](const VariableStore& store, const AnyVariable& table) {
    const Variable bias = store.variable("bias", {});
    Tape tape;
    const Var rows = embedding_lookup(table, share_of(ids({0})));
    Optimizer(store, Sgd{1}).minimize(tape, is_last_rank() ? rows + bias : Var(Tensor::scalar(0)));
    expect_column(table, {-1});
    expect_near(bias.to_tensor(), Shape{}, {-1});
  });
}

TEST(OptimizerPitfall, AGradientThatIsNotFiniteChangesNothing) {
  on_each_kind(floats({2, 2}, {1, 2, 3, 4}), [](const VariableStore& store, const AnyVariable& table) {
    const Variable other = store.variable("other", {1});
    Optimizer optimizer(store, Adam());
    const std::string before = store.digest();
    const Tensor bad = floats({1, 2}, {1, is_last_rank() ? HUGE_VAL : 1});
    Tape tape;
    const Var rows = embedding_lookup(table, ids({1}));
    tape.backward(rows * bad + other);
    EXPECT_THROW(optimizer.apply(tape), NonFiniteError);
    expect_error({"'table'", "step 1"},
                 [&] { optimizer.apply({{table, {ids({table.is_dynamic() ? 77 : 0}), bad}}}); });
    // Each term is finite, and their sum is not.
    expect_error({"'table'"}, [&] { step(optimizer, table, {0, 0}, Tensor::full({2, 2}, 3e38)); });
    EXPECT_EQ(store.digest(), before);
    EXPECT_EQ(store.step(), 0);
    expect_same(table.read_slot("m", first_ids(2)), Tensor::zeros({2, 2}));
  });
}

// The formulas in rules.h, one weight at a time, for each of `every_rule()`.
struct NaiveRule {
  std::size_t number;
  double rate = 0.1;

  std::vector<Slot> slots() const {
    return {{"first", number == 3 || number == 4 || number == 7 ? 0.1 : 0}, {"second"}};
  }

  template <class T>
  void update(const UpdateStep& step, const RowUpdate<T>& row) const {
    double mean_square = 0;
    for (const double g : row.gradient) mean_square += g * g / static_cast<double>(row.gradient.size());
    for (std::size_t i = 0; i < row.weights.size(); ++i) {
      row.weights[i] = static_cast<T>(
          updated(step, row.weights[i], row.gradient[i], mean_square, row.slots[0][i], row.slots[1][i]));
    }
  }

  template <class T>
  double updated(const UpdateStep& step, double w, double g, double mean_square, T& a, T& b) const {
    const double r = step.rate, old_root = std::sqrt(std::abs(a));
    const auto set = [](T& slot, double value) { return slot = static_cast<T>(value); };
    switch (number) {
      case 0:
        return w - r * g;
      case 1:
        return w - r * set(a, 0.9 * a + g);
      case 2:
        return w - r * (g + 0.8 * set(a, 0.8 * a + g));
      case 3:
        return w - r * g / std::sqrt(set(a, a + g * g));
      case 4:
        return w - r * g / std::sqrt(set(a, a + mean_square));
      case 5:
      case 6:
        set(a, 0.9 * a + 0.1 * g);
        set(b, 0.999 * b + 0.001 * g * g);
        return w * (number == 6 ? 1 - r * 0.2 : 1) - r * std::sqrt(1 - std::pow(0.999, step.step)) /
                                                         (1 - std::pow(0.9, step.step)) * a /
                                                         (std::sqrt(b) + 1e-7);
      default:
        set(a, a + g * g);
        set(b, b + g - (std::sqrt(a) - old_root) / r * w);
        return std::abs(b) <= 0.3 ? 0 : (std::copysign(0.3, b) - b) / ((1 + std::sqrt(a)) / r + 2 * 0.2);
    }
  }
};

// A dense tensor and a dynamic table, of the same rows, after three steps with L2 and clipping.
std::vector<Tensor> trained_alone(const Rule& rule, Index width, DType dtype) {
  const VariableStore store;
  const Tensor start = noise({3, width}, 1, 0, dtype);
  const Variable dense = store.variable("dense", start.shape(), {.initializer = start, .dtype = dtype});
  const DynamicVariable table = store.dynamic_variable("table", width, {.dtype = dtype});
  table.upsert(first_ids(3), start);
  Optimizer optimizer(store, rule, {.clip_norm = 3, .l2 = 0.01});
  for (int i = 0; i < 3; ++i) {
    Tape tape;
    const Var rows = embedding_lookup(table, first_ids(3));
    optimizer.minimize(tape, (rows + dense) * noise(start.shape(), 2 + i, 0, dtype));
  }
  return {dense.to_tensor(), table.sparse_read(first_ids(3))};
}

TEST(Rules, EqualTheirFormulasOnEveryInstructionSet) {
  if (world().rank() != 0) return;  // these stores have no other ranks
  const std::vector<Rule> rules = every_rule();
  for (std::size_t number = 0; number < rules.size(); ++number) {
    for (const Index width : {1, 3, 4, 8, 9, 16, 17, 32, 33, 64, 70}) {
      SCOPED_TRACE(fmt::format("rule {}, width {}", number, width));
      const Tensor expected = trained_alone(NaiveRule{number}, width, DType::float64)[0];
      expect_near(trained_alone(rules[number], width, DType::float64)[1], expected);
      on_each_target([&] {
        std::vector<Tensor> results = trained_alone(rules[number], width, DType::float32);
        expect_near(results[0], expected, 1e-5);
        expect_same(results[1], results[0]);
        return results;
      });
    }
  }
}

TEST(Rules, LeaveUntouchedRowsAndSlotsAlone) {
  for (const Rule& rule : every_rule()) {
    on_each_kind(noise({3, 2}, 1), [&](const VariableStore& store, const AnyVariable& table) {
      const auto state = [&](Index row) {
        std::string all = bits(table.sparse_read(ids({row})));
        for (const std::string& slot : table.slot_names()) all += bits(table.read_slot(slot, ids({row})));
        return all;
      };
      Optimizer optimizer(store, rule, {.l2 = 0.1});
      step(optimizer, table, {0, 2}, noise({2, 2}, 2));
      const std::string first = state(0), last = state(2);
      step(optimizer, table, {2}, noise({1, 2}, 3));
      EXPECT_EQ(table.slot_names().size(), rule.slots().size());
      EXPECT_EQ(state(0), first);
      EXPECT_NE(state(2), last);
    });
  }
}

TEST(Optimizer, ClipsByTheNormOverAllVariablesAndThenAddsL2) {
  on_each_kind(column({10, 10}), [](const VariableStore& store, const AnyVariable& table) {
    const Variable other = store.variable("other", {1, 1});
    Optimizer optimizer(store, Sgd{1}, {.clip_norm = 1, .l2 = 0.5});
    EXPECT_EQ(optimizer.apply({{table, share_of({ids({1, 1}), column({1, 2})})},
                               {other, share_of({ids({0}), column({4})})}}),
              5);
    expect_column(table, {10, 10 - 0.6 - 5});
    expect_column(other, {-0.8});
    step(optimizer, table, {0}, column({0.5}));
    expect_column(table, {10 - 0.5 - 5, 4.4});
  });
}

TEST(Optimizer, GivesEachGroupItsRuleAndSparesFrozenVariables) {
  const VariableStore store(world());
  const Variable plain = store.variable("plain", {1, 1}),
                 frozen = store.variable("frozen", {1, 1}, {.trainable = false});
  const DynamicVariable still = store.dynamic_variable("still", 1, {.initializer = 2, .trainable = false});
  Optimizer optimizer(store, Sgd{1},
                      {.groups = {{named("tower/*"), Momentum{10}, 0.5}, {named("*/late"), Sgd{7}}}});
  const Variable late =
      (store / "tower/0").variable("late", {1, 1}, {.initializer = 2, .partitioner = fixed_shards(1)});
  Tape tape;
  const Var rows = embedding_lookup(still, ids({0}));
  optimizer.minimize(tape, global_mean(world(), rows + plain + frozen + late));
  expect_column(plain, {-1});
  expect_column(late, {2 - 10 * (1 + 0.5 * 2)});
  expect_column(frozen, {0});
  expect_column(still, {2});
  EXPECT_EQ(late.slot_names(), std::vector<std::string>{"momentum"});
  EXPECT_TRUE(plain.slot_names().empty());
  expect_error({"'frozen'"}, [&] { step(optimizer, frozen, {0}, column({1})); });
}

TEST(Optimizer, ConstrainsOnlyWhatItTouched) {
  const Constraint negating = [](Tensor& rows) { rows = (-Var(rows)).value(); };
  const std::vector<std::pair<Constraint, Numbers>> cases{{non_negative(), {-1, -1, 0, 4, 0, 0}},
                                                          {unit_norm(), {-1, -1, -0.6, 0.8, 0, 0}},
                                                          {negating, {-1, -1, 3, -4, 0, 0}}};
  for (const std::pair<Constraint, Numbers>& each : cases) {
    on_each_kind(
        Tensor::full({3, 2}, -1),
        [&](const VariableStore& store, const AnyVariable& table) {
          Optimizer optimizer(store, Sgd{1});
          step(optimizer, table, {1, 2}, floats({2, 2}, {2, -5, -1, -1}));
          expect_near(table.sparse_read(first_ids(3)), {3, 2}, each.second);
        },
        world(), each.first);
  }
}

TEST(Schedules, ScaleTheRateByTheStoresStep) {
  const auto factors = [](const Schedule& schedule) {
    const VariableStore store(world());
    const Variable table = store.variable("table", {6, 1});
    Optimizer optimizer(store, Sgd{0.5}, {.schedule = schedule});
    for (Index i = 0; i < 6; ++i) step(optimizer, table, {i}, column({-2}));
    return table.to_tensor();
  };
  expect_near(factors(warm_up(4)), column({0.25, 0.5, 0.75, 1, 1, 1}));
  expect_near(factors(step_decay(2, 0.5)), column({1, 1, 0.5, 0.5, 0.25, 0.25}));
  expect_near(factors(cosine_decay(3, 0.2)), column({1, 0.8, 0.4, 0.2, 0.2, 0.2}));
  expect_near(factors(warm_up(2, cosine_decay(2))), column({0.5, 1, 1, 0.5, 0, 0}));
  expect_error({"schedule", "-2", "step 2"}, [&] { factors(step_decay(1, -2)); });
  expect_error({"step_decay"}, [] { step_decay(0, 1); });
  expect_error({"cosine_decay"}, [] { cosine_decay(0); });
  expect_error({"warm_up"}, [] { warm_up(-1); });
}

TEST(Optimizer, RefusesMisuseOnEveryRank) {
  const VariableStore store(world());
  const Variable table = store.variable("table", {2, 1});
  const auto make = [&](const Rule& rule, const OptimizerOptions& options = {}) {
    return Optimizer(store, rule, options);
  };
  expect_error({"rate", "-1"}, [&] { make(Sgd{-1}); });
  expect_error({"clip_norm"}, [&] { make(Sgd(), {.clip_norm = -1}); });
  expect_error({"filter"}, [&] { make(Sgd(), {.groups = {{{}, Sgd()}}}); });
  expect_error({"Momentum", "1.5"}, [&] { make(Momentum{.momentum = 1.5}); });
  expect_error({"Adagrad", "initial_accumulator"}, [&] { make(Adagrad{.initial_accumulator = -1}); });
  expect_error({"RowwiseAdagrad", "both"}, [&] { make(RowwiseAdagrad{0.1, 0, 0}); });
  expect_error({"Adam", "beta1"}, [&] { make(Adam{.beta1 = 1}); });
  expect_error({"AdamW", "epsilon"}, [&] { make(AdamW{.epsilon = 0}); });
  expect_error({"Ftrl", "l1"}, [&] { make(Ftrl{.l1 = NAN}); });

  Optimizer optimizer = make(Momentum());
  expect_error({"'table'", "id 2"}, [&] { step(optimizer, table, {0, 2}, column({1, 1})); });
  expect_error({"'table'", "[1, 2]"}, [&] { step(optimizer, table, {0}, Tensor::zeros({1, 2})); });
  expect_error({"'foreign'", "another store"},
               [&] { step(optimizer, VariableStore().variable("foreign", {1, 1}), {0}, column({1})); });
  expect_error({"backward"}, [&] { optimizer.apply(Tape()); });
  expect_error({"'table'", "optimizer state"}, [&] { store.variable_from_shards("whole", {table}); });
  EXPECT_EQ(store.step(), 0);
  expect_column(table, {0, 0});
}

}  // namespace
}  // namespace shardgrad::test
