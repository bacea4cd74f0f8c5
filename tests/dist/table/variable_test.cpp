// The store, and variables of fixed shape. model_test.cpp holds their operations against a plain array.

#include <atomic>

#include "dist/tables.h"
#include "shardgrad/dist/layers.h"

namespace shardgrad::test {
namespace {

template <class Variables>
std::string names(const Variables& variables) {
  std::string text;
  for (const AnyVariable& variable : variables) text += (text.empty() ? "" : " ") + variable.name();
  return text;
}

Partitioner giving(const std::vector<Index>& counts) {
  return [=](const Shape&, DType) { return counts; };
}

TEST(Store, NamesAndListsVariables) {
  const VariableStore store(world());
  const Scope inner = store / "tower" / "0";
  inner.variable("", {2});
  inner.variable("", {2}, {.trainable = false});
  store.variable("table", {4, 2}, {.partitioner = fixed_shards(2)});
  store.variable("counts", {}, {.dtype = DType::int64});
  store.dynamic_variable("", 3);
  EXPECT_EQ(names(store.variables()), "tower/0/variable tower/0/variable_1 table counts variable");
  EXPECT_EQ(names(store.trainable_variables()), "tower/0/variable table variable");
  EXPECT_EQ(names(store.frozen_variables()), "tower/0/variable_1 counts");
  EXPECT_EQ(names(store.shards()), "tower/0/variable tower/0/variable_1 table/part_0 table/part_1 counts");
  EXPECT_EQ(Variable(store.get("table/part_1")).offset(), 2);
  expect_error({"'tables'"}, [&] { store.get("tables"); });
  expect_error({"'table'", "not dynamic"}, [&] { DynamicVariable(store.get("table")).size(); });
  expect_error({"'variable'", "is dynamic"}, [&] { Variable(store.get("variable")).to_tensor(); });
}

TEST(Store, RefusesMisuseOnEveryRankAndStaysAsItWas) {
  const VariableStore store(world());
  store.variable("a", {4}, {.partitioner = fixed_shards(2)});
  const Variable foreign = VariableStore().variable("foreign", {1});
  const auto make = [&](std::string_view name, const VariableOptions& options = {}) {
    store.variable(name, {6, 2}, options);
  };
  expect_error({"'a'", "exists"}, [&] { make(is_last_rank() ? "a" : "b"); });
  expect_error({"'a'", "exists"}, [&] { store.dynamic_variable("a", 2); });
  expect_error({"'a/part_1'", "shard"}, [&] { make("a/part_1"); });
  expect_error({"'a/slots/m'", "checkpoint"}, [&] { make("a/slots/m"); });
  expect_error({"'b//c'"}, [&] { make("b//c"); });
  expect_error({"'b'", "[-3]"}, [&] { store.variable("b", {-3}); });
  expect_error({"'b'", "0 shards"}, [&] { make("b", {.partitioner = giving({0})}); });
  expect_error({"'b'", "axis 1"}, [&] { make("b", {.partitioner = giving({1, 2})}); });
  expect_error({"fixed_shards", "not 0"}, [] { fixed_shards(0); });
  expect_error({"'b'", "another store"}, [&] { make("b", {.colocate_with = foreign}); });
  expect_error({"'b'", "[5, 2]"}, [&] { make("b", {.initializer = Tensor::zeros({5, 2})}); });
  const Initializer broken([](const InitialRows& piece, Tensor&) {
    if (piece.rows.back() == 5) fail("no row 5");
  });
  expect_error({"'b'", "no row 5"},
               [&] { make("b", {.initializer = broken, .partitioner = fixed_shards(3)}); });
  if (world().size() > 1) {
    expect_error({"'b'", "[1]", "[2]"}, [&] { store.variable("b", {1 + world().rank()}); });
    expect_error({"'b'", "[?, 1]", "[?, 2]"}, [&] { store.dynamic_variable("b", 1 + world().rank()); });
  }
  EXPECT_EQ(names(store.variables()), "a");
  EXPECT_EQ(store.variable("b", {}, {.partitioner = fixed_shards(1)}).owner(), 2 % world().size());
}

TEST(Placement, GoesRoundRobinFromOneVariableToTheNext) {
  const VariableStore store(world(), {.partitioner = fixed_shards(4)});
  const Variable table = store.variable("table", {10, 2});
  const Variable scalar = store.variable("scalar", {});
  const Variable beside = store.variable("beside", {10}, {.colocate_with = table.shards()[2]});
  store.variable("one", {10}, {.partitioner = fixed_shards(1)});
  store.variable("capped", {2}, {.partitioner = giving({5})});
  EXPECT_EQ(
      names(store.shards()),
      "table/part_0 table/part_1 table/part_2 table/part_3 scalar beside one capped/part_0 capped/part_1");
  const std::vector<Index> turns{0, 1, 2, 3, 4, 2, 5, 6, 7}, offsets{0, 3, 6, 8, 0, 0, 0, 0, 1},
      sizes{6, 6, 4, 4, 1, 10, 10, 1, 1};
  for (std::size_t i = 0; i < turns.size(); ++i) {
    const Variable shard = store.shards().at(i);
    EXPECT_EQ(shard.owner(), turns[i] % world().size()) << shard.name();
    EXPECT_EQ(shard.offset(), offsets[i]) << shard.name();
    EXPECT_EQ(shard.shape().size(), sizes[i]) << shard.name();
  }
  EXPECT_EQ(table.shards()[3].container().value().name(), "table");
  EXPECT_FALSE(table.owner() || table.container() || beside.container());
  expect_near(scalar.assign(Tensor::scalar(2)).assign_add(Tensor::scalar(3)).to_tensor(), Shape{}, {5});
}

TEST(Placement, PartitionersTakeTheLargestLimits) {
  EXPECT_EQ(min_size_shards(INT64_MAX, 8)({100, 4}, DType::float32), std::vector<Index>{1});
  EXPECT_EQ(max_size_shards(INT64_MAX)({100, 0}, DType::float32), std::vector<Index>{1});
}

TEST(Initial, ValuesDependOnSeedAndNameButNotOnPartitioning) {
  const auto made = [](const Communicator& ranks, Index shards, std::uint64_t seed, std::string_view name) {
    const VariableStore store(ranks, {.seed = seed, .partitioner = fixed_shards(shards)});
    const Tensor values = store.variable(name, {11, 2, 3}, {.initializer = "glorot"}).to_tensor();
    return std::pair(bits(values), store.digest());
  };
  const auto alone = made({}, 1, 1, "a");
  EXPECT_TRUE(made(world(), 5, 1, "a") == alone);
  for (const auto& other : {made(world(), 5, 2, "a"), made(world(), 5, 1, "b")}) {
    EXPECT_TRUE(other.first != alone.first && other.second != alone.second);
  }
}

TEST(Initial, ARankMakesOnlyItsOwnRowsAPieceAtATime) {
  std::atomic<Index> made = 0;
  const Initializer numbering([&](const InitialRows& piece, Tensor& out) {
    EXPECT_LE(out.byte_size(), 1 << 20);
    made += std::ssize(piece.rows);
    for (std::size_t i = 0; i < piece.rows.size(); ++i)
      std::fill_n(out.data<Index>() + i * 1000, 1000, piece.rows[i]);
  });
  const Variable table = VariableStore(world()).variable(
      "table", {1200, 1000},
      {.initializer = numbering, .dtype = DType::int64, .partitioner = fixed_shards(world().size())});
  EXPECT_EQ(made, 1200 / world().size());
  expect_same(slice(table, 1, 999, 1000).value(), first_ids(1200).reshaped({1200, 1}));
}

TEST(FromShards, KeepsValuesAndMakesShardsOfTheParts) {
  const VariableStore store(world());
  const Variable first = store.variable("x", {3}, {.initializer = 1});
  const Variable second =
      store.variable("whole/part_1", {1}, {.initializer = 2, .partitioner = fixed_shards(1)});
  const Variable whole = store.variable_from_shards("whole", {first, second});
  EXPECT_EQ(names(store.variables()), "whole");
  EXPECT_EQ(names(std::vector{first, second}), "whole/part_0 whole/part_1");
  EXPECT_EQ(second.offset(), 3);
  EXPECT_EQ(second.owner(), 0);
  second.assign_add(Tensor::scalar(5));
  expect_near(whole.to_tensor(), {4}, {1, 1, 1, 7});
}

TEST(FromShards, RefusesPartsThatDoNotFit) {
  const VariableStore store(world());
  const Variable part = store.variable("part", {2, 3});
  const Variable split = store.variable("split", {4, 3}, {.partitioner = fixed_shards(2)});
  const auto join = [&](const Variable& other) { store.variable_from_shards("whole", {part, other}); };
  expect_error({"'whole'", "at least one"}, [&] { store.variable_from_shards("whole", {}); });
  expect_error({"'whole'", "float32 and int32"},
               [&] { join(store.variable("", {2, 3}, {.dtype = DType::int32})); });
  expect_error({"'whole'", "[2, 3] and [2, 4]"}, [&] { join(store.variable("", {2, 4})); });
  expect_error({"'split/part_0' already belongs to 'split'"}, [&] { join(split.shards()[0]); });
  expect_error({"'split' has shards"}, [&] { join(split); });
  expect_error({"'part'", "twice"}, [&] { join(part); });
  expect_error({"scalar"}, [&] { join(store.variable("", {})); });
  expect_error({"frozen"}, [&] { join(store.variable("", {2, 3}, {.trainable = false})); });
  EXPECT_FALSE(part.container());
}

TEST(Variable, IsAnOperand) {
  const VariableStore store(world());
  const Variable sharded = joined(store, floats({3}, {1, 2, 3}), {1, 2});
  const Variable plain = store.variable("plain", {3}, {.initializer = 2});
  expect_near((2 * sharded - plain / Tensor::scalar(2)).value(), {3}, {1, 3, 5});
  expect_near((sharded >= plain).value(), {3}, {0, 1, 1});
  expect_near(equal(sharded, plain).value(), {3}, {0, 1, 0});
  const Tensor copy = plain.to_tensor();
  plain.assign_sub(copy);
  expect_near(copy, {3}, {2, 2, 2});
}

TEST(Variable, ScattersApplyEveryRanksEntriesInRankOrder) {
  on_each_kind(floats({2, 1}, {0, 0}), [](const VariableStore&, const AnyVariable& table) {
    const auto rank = static_cast<double>(world().rank()), size = static_cast<double>(world().size());
    table.scatter_update({ids({0, 0}), floats({2, 1}, {-1, rank})});
    table.scatter_add({ids({1, 1}), floats({2, 1}, {1, 2})});
    table.scatter_mul(is_last_rank() ? IndexedSlices{ids({1}), floats({1, 1}, {2})} : IndexedSlices{});
    expect_near(table.sparse_read(first_ids(2)), {2, 1}, {size - 1, 6 * size});
  });
}

TEST(Variable, MisuseOnOneRankThrowsOnAllAndChangesNothing) {
  const VariableStore store(world());
  const Tensor rows = ids({1, 2, 3, 4, 5, INT64_MIN}).reshaped({3, 2}), one = ids({7, 7}).reshaped({1, 2});
  const Variable table = joined(store, rows, {2, 1});
  const auto last_gives = [&](const Tensor& indices, const Tensor& values) {
    return is_last_rank() ? IndexedSlices{indices, values} : IndexedSlices{ids({0}), one};
  };
  expect_error({"'table'", "id 3", "3 rows"}, [&] { table.scatter_add(last_gives(ids({3}), one)); });
  expect_error({"'table'", "id -1"}, [&] { table.sparse_read(last_gives(ids({-1}), one).indices); });
  expect_error({"'table/part_0'", "id 2"}, [&] { table.shards()[0].scatter_add(last_gives(ids({2}), one)); });
  expect_error({"'table'", "float32"}, [&] { table.scatter_add(last_gives(Tensor::zeros({1}), one)); });
  expect_error({"'table'", "[2, 2]", "[1, 2]"}, [&] { table.scatter_max(last_gives(ids({0, 1}), one)); });
  expect_error({"'table'", "int32"},
               [&] { table.scatter_min(last_gives(ids({0}), one.cast(DType::int32))); });
  expect_error({"'table'", "zero"},
               [&] { table.scatter_div(last_gives(ids({0}), Tensor::zeros({1, 2}, DType::int64))); });
  expect_error({"'table'", "[1, 2]"}, [&] { table.batch_scatter_update(last_gives(one, one)); });
  expect_error({"'table'", "index 2", "axis 1"}, [&] { table.batch_scatter_update(last_gives(rows, rows)); });
  expect_error({"'table'", "[3, 2]", "[1, 2]"}, [&] { table.assign(is_last_rank() ? one : rows); });
  expect_error({"'table'", "float32"}, [&] { table.assign_add(Tensor::scalar(1)); });
  expect_error({"'table'", "'m'"}, [&] { table.read_slot("m", ids({0})); });
  if (world().size() > 1) {
    expect_error({"'table'", "different"},
                 [&] { table.assign(Tensor::scalar(world().rank(), DType::int64)); });
  }
  expect_same(table.to_tensor(), rows);
  table.scatter_div(share_of({ids({2}), Tensor::full({1, 2}, -1, DType::int64)}));
  expect_same(table.sparse_read(ids({2}).reshaped({})), ids({-5, INT64_MIN}));
}

TEST(Layers, ComputeWithTheVariablesThatTheyName) {
  const VariableStore store(world(), {.partitioner = fixed_shards(2)});
  const Mlp tower(store / "tower", {5, 4, 2}, {.dropout = 0.5});
  const LayerNorm norm(store / "norm", 2);
  const Dense bare(store / "bare", 2, 1, {.initializer = 3, .bias = false});
  EXPECT_EQ(names(store.variables()),
            "tower/0/weights tower/0/bias tower/1/weights tower/1/bias norm/scale norm/shift bare/weights");
  const auto get = [&](std::string_view name) { return Variable(store.get(name)); };
  get("tower/0/bias").assign(noise({4}, 1));
  const Tensor x = noise({3, 5}, 2);
  const Var hidden = relu(matmul(x, get("tower/0/weights")) + get("tower/0/bias"));
  expect_near(tower(x).value(), matmul(hidden, get("tower/1/weights")).value());
  expect_near(norm(floats({2}, {10, 30})).value(), {2}, {-1, 1});
  expect_near(bare(floats({2}, {1, 2})).value(), {1}, {9});
}

}  // namespace
}  // namespace shardgrad::test
