// Lookups, and what only dynamic variables do.

#include "dist/tables.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::test {
namespace {

Tensor five_rows() { return floats({5, 2}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}); }

TEST(Lookup, TakesIdsOfAnyShape) {
  on_each_kind(five_rows(), [](const VariableStore&, const AnyVariable& table) {
    const Tensor square = ids({0, 3, 4, 4}).reshaped({2, 2});
    expect_near(embedding_lookup(table, ids({0, 3, 4})).value(), {3, 2}, {1, 2, 7, 8, 9, 10});
    expect_near(embedding_lookup(table, ids({2}).reshaped({})).value(), {2}, {5, 6});
    expect_near(embedding_lookup(table, ids({}).reshaped({3, 0})).value(), {3, 0, 2}, {});
    expect_near(embedding_lookup(table, square, {.columns = Columns{1, 2}}).value(), {2, 2, 1},
                {2, 8, 10, 10});
    expect_near(embedding_lookup_sum(table, square).value(), {2, 2}, {8, 10, 18, 20});
    expect_same(embedding_lookup(table, share_of(ids({3, 4}))).value(), share_of(five_rows().rows(3, 5)));
  });
}

TEST(Lookup, PoolsBags) {
  on_each_kind(five_rows(), [](const VariableStore&, const AnyVariable& table) {
    expect_near(embedding_lookup_sparse(table, Ragged::of({{0, 3}, {4}, {1}})).value(), {3, 2},
                {4, 5, 9, 10, 3, 4});
    expect_near(embedding_lookup_sparse(table, Ragged()).value(), {0, 2}, {});
    expect_near(safe_embedding_lookup_sparse(table, Ragged()).value(), {0, 2}, {});
    // To a dynamic variable, -1 is a key like any other.
    if (table.is_dynamic()) DynamicVariable(table).upsert(ids({-1}), floats({1, 2}, {11, 22}));
    const Var safe = safe_embedding_lookup_sparse(table, Ragged::of({{0, -1}, {4}, {1}}),
                                                  {.weights = floats({4}, {1, 1, -1, 1})});
    expect_near(safe.value(), {3, 2},
                table.is_dynamic() ? Numbers{6, 12, 0, 0, 3, 4} : Numbers{1, 2, 0, 0, 3, 4});
  });
}

TEST(Lookup, BagWeightsHaveGradients) {
  on_each_kind(five_rows(), [](const VariableStore&, const AnyVariable& table) {
    Tape tape;
    const Var weights = tape.watch(floats({3}, {1, -5, 3}));
    // The loss is (3 w0 + 11 w2) / (w0 + w2), and the default row of the empty bag.
    tape.backward(safe_embedding_lookup_sparse(table, Ragged::of({{0, 1, 2}, {}}), {.weights = weights}, 4));
    expect_near(tape.gradient(weights), {3}, {-1.5, 0, 0.5});
    expect_near(to_dense(gradient_of(tape, table), 5), {5, 2}, {0.25, 0.25, 0, 0, 0.75, 0.75, 0, 0, 1, 1});
  });
}

TEST(Lookup, ReturnsItsTrainable) {
  on_each_kind(five_rows(), [](const VariableStore& store, const AnyVariable& table) {
    Tape tape;
    const TrainableLookup lookup = embedding_lookup_trainable(table, ids({3, 0, 3}));
    tape.backward(lookup.output + embedding_lookup(table, ids({1})));
    expect_same(lookup.ids, ids({3, 0}));
    expect_near(lookup.rows.value(), {2, 2}, {7, 8, 1, 2});
    expect_near(lookup.gradient(tape).slices.values, {2, 2}, {2, 2, 1, 1});
    Optimizer(store, Sgd{1.0 / world().size()}).apply({lookup.gradient(tape)});
    expect_near(table.sparse_read(first_ids(5)), {5, 2}, {0, 1, 3, 4, 5, 6, 5, 6, 9, 10});
  });
}

TEST(Lookup, MisuseOnOneRankThrowsOnAll) {
  const VariableStore store(world());
  const Variable table = joined(store, five_rows(), {2, 2, 1});
  const Ragged bags = Ragged::of({{0}, {1}});
  Ragged torn = bags;
  if (is_last_rank()) torn.splits.back() = 3;
  expect_error({"'table'", "id 5", "5 rows"},
               [&] { embedding_lookup(table, ids({is_last_rank() ? 5 : 0})); });
  expect_error({"'table'", "id -1"},
               [&] { embedding_lookup_sparse(table, Ragged::of({{is_last_rank() ? -1 : 0}})); });
  expect_error({"'table'", "id 7"}, [&] { safe_embedding_lookup_sparse(table, bags, {}, 7); });
  expect_error({"'table'", "splits"}, [&] { safe_embedding_lookup_sparse(table, torn); });
  expect_error({"'table'", "weights", "[3]"},
               [&] { embedding_lookup_sparse(table, bags, {.weights = Tensor::zeros({3})}); });
  expect_error({"'table'", "max_norm"}, [&] { embedding_lookup(table, ids({0}), {.max_norm = 0}); });
  expect_error({"'table'", "[1, 3)"}, [&] { embedding_lookup(table, ids({0}), {.columns = Columns{1, 3}}); });
  expect_error({"'scalar'"}, [&] { embedding_lookup(store.variable("scalar", {}), ids({0})); });
}

TEST(Lookup, SendsOnlyTheRowsAskedFor) {
  constexpr Index kWidth = 512, kRowBytes = kWidth * sizeof(float);
  const VariableStore store(world());
  const Variable table = store.variable("table", {3000, kWidth}, {.partitioner = fixed_shards(3)});
  Optimizer optimizer(store, Adagrad());
  const auto bytes_sent = [] { return world().sum(detail::profile.bytes_sent); };
  // Rank 0 holds the first thousand rows, and asks for four distinct others.
  const Tensor wanted = ids(world().rank() == 0 ? std::vector<Index>{7, 1000, 1000, 1999, 2000, 2999, 1000}
                                                : std::vector<Index>{});
  const Index foreign_rows = world().size() == 1 ? 0 : 4;

  Tape tape;
  const Index start = bytes_sent();
  const Var rows = embedding_lookup(table, wanted);
  const Index pulled = bytes_sent();
  optimizer.minimize(tape, rows);
  EXPECT_EQ((pulled - start) / kRowBytes, foreign_rows);
  // The update also adds the ranks' exact sums, for the gradient's norm.
  EXPECT_LE((bytes_sent() - pulled) / kRowBytes, foreign_rows + world().size() - 1);
}

TEST(LookupPitfall, MaxNormIsFiniteAtZeroAndLeavesTheTable) {
  const Tensor rows = floats({2, 2}, {0, 0, 3, 4});
  on_each_kind(rows, [&](const VariableStore&, const AnyVariable& table) {
    Tape tape;
    const Var clipped = embedding_lookup(table, first_ids(2), {.max_norm = 1});
    tape.backward(clipped * floats({2}, {1, 0}));
    expect_near(clipped.value(), {2, 2}, {0, 0, 0.6, 0.8});
    expect_near(to_dense(gradient_of(tape, table), 2), {2, 2}, {1, 0, 0.128, -0.096});
    expect_same(table.sparse_read(first_ids(2)), rows);
  });
}

TEST(LookupPitfall, ABagsMeanIsOverAllShards) {
  const Variable table = joined(VariableStore(world()), floats({3, 1}, {2, 4, 9}), {2, 1});
  expect_near(embedding_lookup_sparse(table, Ragged::of({{0, 1, 2}})).value(), {1, 1}, {5});
}

TEST(LookupPitfall, EmptyBagsStayAndZeroWeightsDoNotDivide) {
  on_each_kind(five_rows(), [](const VariableStore&, const AnyVariable& table) {
    for (const Combiner combiner : {Combiner::sum, Combiner::mean, Combiner::sqrtn}) {
      expect_near(embedding_lookup_sparse(table, Ragged::of({{}, {1}, {}}), {.combiner = combiner}).value(),
                  {3, 2}, {0, 0, 3, 4, 0, 0});
      Tape tape;
      const Var weights = tape.watch(Tensor::zeros({2}));
      const Var pooled = embedding_lookup_sparse(table, Ragged::of({{0, 1}}), {weights, combiner});
      tape.backward(pooled);
      expect_near(pooled.value(), {1, 2}, {0, 0});
      expect_near(tape.gradient(weights), {2}, combiner == Combiner::sum ? Numbers{3, 7} : Numbers{0, 0});
      expect_near(gradient_of(tape, table).values, Tensor::zeros({2, 2}));
    }
  });
}

TEST(LookupPitfall, UnequalShardsGiveTheRightRows) {
  const Variable uneven = joined(VariableStore(world()), first_ids(6), {4, 2});
  expect_same(embedding_lookup(uneven, ids({3, 4, 5, 0}).cast(DType::int32)).value(), ids({3, 4, 5, 0}));
  const Variable tiny = VariableStore(world()).variable(
      "tiny", {2}, {.initializer = floats({2}, {5, 6}), .partitioner = fixed_shards(4)});
  expect_near(embedding_lookup(tiny, ids({1, 0})).value(), {2}, {6, 5});
}

TEST(DynamicPitfall, NoKeyIsReserved) {
  const VariableStore store(world());
  const DynamicVariable table = store.dynamic_variable("table", 1, {.initializer = 10});
  const Tensor keys = ids({0, -1, -2, INT64_MIN, INT64_MAX});
  EXPECT_EQ(table.lookup(keys).exists, std::vector<bool>(5, false));
  Tape tape;
  Optimizer(store, Sgd{1})
      .minimize(tape, embedding_lookup(table, share_of(keys)) * share_of(floats({5, 1}, {1, 2, 3, 4, 5})));
  expect_near(table.sparse_read(keys), {5, 1}, {9, 8, 7, 6, 5});
  for (Index left = 5; left > 0; --left) {
    EXPECT_EQ(table.size(), left);
    table.erase(keys.rows(left - 1, left));
  }
  EXPECT_EQ(table.size(), 0);
}

TEST(DynamicPitfall, AnUnseenKeyHasOneVector) {
  const auto first_sight = [](const Communicator& ranks, const Tensor& keys) {
    const DynamicVariable table =
        VariableStore(ranks).dynamic_variable("table", 5, {.initializer = "normal"});
    const Tensor row = embedding_lookup(table, keys).value().rows(0, 1);
    expect_same(embedding_lookup(table, ids({42})).value(), row);
    return row;
  };
  const Tensor alone = first_sight({}, ids({42}));
  expect_same(first_sight(world(), ids({42, world().rank()})), alone);
  EXPECT_NE(bits(first_sight(world(), ids({42, 42})).reshaped({5})), bits(Tensor::zeros({5})));
}

TEST(Dynamic, CreatesRowsOnlyInTraining) {
  const VariableStore store(world());
  const DynamicVariable table = store.dynamic_variable(
      "table", 2, {.initializer = floats({2}, {1, 2}), .default_row = floats({2}, {8, 9})});
  const DynamicVariable closed = store.dynamic_variable("closed", 2, {.grows = false});
  EXPECT_EQ(to_string(table.shape()), "[?, 2]");
  expect_near(embedding_lookup(table, ids({1})).value(), {1, 2}, {1, 2});
  expect_near(embedding_lookup(closed, ids({1})).value(), {1, 2}, {0, 0});
  const DynamicVariable::Found found = table.lookup(ids({2, 1}));
  expect_near(found.values, {2, 2}, {8, 9, 1, 2});
  EXPECT_EQ(found.exists, (std::vector{false, true}));
  store.set_mode(Mode::inference);
  expect_same(embedding_lookup(table, ids({2, 1})).value(), found.values);
  EXPECT_EQ(table.size() + closed.size(), 1);
}

TEST(Dynamic, IsSpreadOrHeldByOneRank) {
  const VariableStore store(world());
  for (const std::optional<int> owner : {std::optional<int>(), std::optional(world().size() - 1)}) {
    const DynamicVariable table = store.dynamic_variable("", 2, {.owner = owner, .initial_capacity = 5000});
    embedding_lookup(table, first_ids(6000));
    Index held = 0;
    table.export_rows(
        [&](const IndexedSlices& piece) {
          EXPECT_LE(piece.size(), 500);
          held += piece.size();
        },
        500);
    EXPECT_EQ(world().sum(held), 6000);
    EXPECT_NEAR(held, !owner ? 6000.0 / world().size() : is_last_rank() ? 6000 : 0, owner ? 0 : 200);
  }
}

TEST(Dynamic, RefusesMisuseOnEveryRank) {
  const VariableStore store(world());
  const auto make = [&](const DynamicOptions& options) {
    return store.dynamic_variable("table", 2, options);
  };
  expect_error({"'table'", "dim"}, [&] { store.dynamic_variable("table", 0); });
  expect_error({"'table'", "int32"}, [&] { make({.dtype = DType::int32}); });
  expect_error({"'table'", "keys", "float32"}, [&] { make({.key_type = DType::float32}); });
  expect_error({"'table'", "[3]"}, [&] { make({.initializer = Tensor::zeros({3})}); });
  expect_error({"'table'", "default row"}, [&] { make({.default_row = Tensor::zeros({3})}); });
  expect_error({"'table'", "owner 99"}, [&] { make({.owner = 99}); });
  expect_error({"'table'", "initial_capacity"}, [&] { make({.initial_capacity = -1}); });
  expect_error({"'table'", "256"}, [&] { make({.limits = {.min_count = 256}}); });
  expect_error({"'table'", "'ssd'", "memory", "hybrid"}, [&] { make({.storage = {"ssd"}}); });
  expect_error({"'table'", "memory_bytes"}, [&] { make({.storage = {"hybrid"}}); });
  const Scratch scratch;
  expect_error({"'table'", "absent"}, [&] { make({.storage = {"hybrid", 1000, scratch / "absent"}}); });

  const DynamicVariable table = make({.key_type = DType::int32});
  const Tensor keys = ids({1}).cast(is_last_rank() ? DType::int64 : DType::int32);
  const std::vector<std::string> words{"'table'", "int32", "int64"};
  expect_error(words, [&] { embedding_lookup(table, keys); });
  expect_error(words, [&] { table.upsert(keys, Tensor::zeros({1, 2})); });
  expect_error(words, [&] { table.lookup(keys); });
  expect_error(words, [&] { table.erase(keys); });
  expect_error({"'table'", "4294967297"},
               [&] { safe_embedding_lookup_sparse(table, {{}, {0, 0}}, {}, (Index{1} << 32) + 1); });
  EXPECT_EQ(table.size(), 0);
}

}  // namespace
}  // namespace shardgrad::test
