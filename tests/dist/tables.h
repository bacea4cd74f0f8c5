#pragma once

// What tests of variables share. They never use ASSERT, since a rank that left early would hang the others.

#include <map>
#include <numeric>

#include "core/checks.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/lookup.h"
#include "shardgrad/dist/store.h"

namespace shardgrad::test {

/// This rank's run of the rows of `all`. Ranks' runs are in order, uneven if `seed` is not 0, and may be
/// empty.
inline Tensor share_of(const Tensor& all, const Communicator& ranks = world(), std::uint64_t seed = 0) {
  const Index rows = all.shape()[0];
  std::vector<Index> cuts{0, rows};
  for (int i = 1; i < ranks.size(); ++i) {
    cuts.push_back(seed == 0 ? rows * i / ranks.size() : static_cast<Index>(Random(seed).below(rows + 1, i)));
  }
  std::ranges::sort(cuts);
  return all.rows(cuts[ranks.rank()], cuts[ranks.rank() + 1]);
}

inline IndexedSlices share_of(const IndexedSlices& all, const Communicator& ranks = world(),
                              std::uint64_t seed = 0) {
  return {share_of(all.indices, ranks, seed), share_of(all.values, ranks, seed)};
}

inline bool is_last_rank() { return world().rank() == world().size() - 1; }

/// Runs `body` on the first rank, the first two, and so on. What it throws is thrown on all ranks.
inline void on_each_rank_count(const std::function<void(const Communicator&)>& body) {
  for (int count = 1; count <= world().size(); ++count) {
    SCOPED_TRACE(fmt::format("{} ranks", count));
    const Communicator group = world().split(world().rank() < count ? 0 : 1);
    world().together([&] {
      if (world().rank() < count) body(group);
    });
  }
}

/// Sets the thread count for a scope.
class Threads {
 public:
  explicit Threads(int count) { set_thread_count(count); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { set_thread_count(original_); }

 private:
  int original_ = thread_count();
};

inline Tensor first_ids(Index count) {
  std::vector<Index> values(count);
  std::iota(values.begin(), values.end(), 0);
  return ids(values);
}

/// Runs `body` with a replicated, a sharded and a dynamic variable "table" of these rows, each in a new
/// store.
inline void on_each_kind(const Tensor& rows,
                         const std::function<void(const VariableStore&, const AnyVariable&)>& body,
                         const Communicator& ranks = world(), const Constraint& constraint = {}) {
  for (const std::string_view kind : {"replicated", "sharded", "dynamic"}) {
    SCOPED_TRACE(kind);
    const VariableStore store(ranks);
    if (kind == "dynamic") {
      store.dynamic_variable("table", rows.shape()[1], {.dtype = rows.dtype(), .constraint = constraint})
          .upsert(first_ids(rows.shape()[0]), rows);
    } else {
      store.variable("table", rows.shape(),
                     {.initializer = rows,
                      .dtype = rows.dtype(),
                      .partitioner = kind == "sharded" ? fixed_shards(3) : Partitioner(),
                      .constraint = constraint});
    }
    body(store, store.get("table"));
  }
}

/// A variable "table" whose shards have these numbers of rows.
inline Variable joined(const Scope& scope, const Tensor& rows, const std::vector<Index>& sizes) {
  std::vector<Variable> shards;
  Index offset = 0;
  for (const Index size : sizes) {
    const Tensor part = rows.rows(offset, offset + size);
    shards.push_back(scope.variable("", part.shape(), {.initializer = part, .dtype = part.dtype()}));
    offset += size;
  }
  return scope.variable_from_shards("table", shards);
}

using Contents = std::map<Index, Numbers>;

/// The rows of all ranks.
inline Contents contents_of(const DynamicVariable& variable, const Communicator& ranks = world()) {
  std::vector<Index> keys;
  Numbers values;
  variable.export_rows(
      [&](const IndexedSlices& piece) {
        std::ranges::copy(piece.indices.cast(DType::int64).to_vector<Index>(), std::back_inserter(keys));
        std::ranges::copy(numbers(piece.values), std::back_inserter(values));
      },
      3);
  const std::vector<std::vector<Index>> all_keys = ranks.all_gather(keys);
  const std::vector<Numbers> all_values = ranks.all_gather(values);
  Contents contents;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    auto row = all_values[rank].begin();
    for (const Index key : all_keys[rank]) {
      EXPECT_TRUE(contents.try_emplace(key, row, row + variable.dim()).second) << key << " is held twice";
      row += variable.dim();
    }
  }
  return contents;
}

/// Row `key` is key % 7, key % 7 + 1..., which a model can predict.
inline Initializer counting_from_key() {
  return Initializer([](const InitialRows& piece, Tensor& out) {
    Numbers values;
    for (const Index key : piece.rows) {
      for (Index column = 0; column < piece.shape[1]; ++column)
        values.push_back(static_cast<double>(key % 7 + column));
    }
    out = floats(out.shape(), values, out.dtype());
  });
}

}  // namespace shardgrad::test
