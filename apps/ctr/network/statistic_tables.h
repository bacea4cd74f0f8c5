#pragma once

// The tables behind an `IdStatistics`. The training rows of a phase are dealt into slices, and
//
//     totals   key -> the tally of all rows, with those of earlier runs     for rows that are scored
//     slices   key -> for each slice, the tally that its rows may see       for rows that are trained on
//
// Only statistics/counting.cpp writes them. A finished model has no slices.

#include "shardgrad/apps/ctr/schema.h"
#include "shardgrad/dist/store.h"
#include "shardgrad/io/encode/examples.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

constexpr int kSlices = 8;

/// Rows that an earlier run has counted would find their own labels in its totals. They therefore have this
/// added to their slice, and keys of their own, which are the odd ones.
constexpr int kKnownRow = kSlices;

/// Each of the two tables gets one in so many of `max_keys`, or more if a batch needs it.
constexpr Index kKeysForEachOfStatistics = 8;

/// Sums of the rows' weights, and of their weighted labels.
struct Tally {
  float rows = 0, labels = 0;

  Tally operator+(const Tally& more) const { return {rows + more.rows, labels + more.labels}; }
};

/// The key of an example's value in a field that is numbered as `Field::sources` are.
inline Index value_key(const Examples& examples, Index example, int source) {
  const Index singles = examples.keys.shape()[1];
  if (source < singles) return examples.keys.data<Index>()[example * singles + source];
  const Index bag = example * (examples.lists.bags() / examples.size) + source - singles;
  std::uint64_t sum = 0;
  for (Index i = examples.lists.splits[bag]; i < examples.lists.splits[bag + 1]; ++i)
    sum += examples.lists.ids.data<Index>()[i];
  return static_cast<Index>(sum);
}

struct StatisticTables {
  StatisticTables(const Scope& vars, const std::vector<Field>& counted);

  /// Whether a variable is one of these tables.
  static bool are_named(std::string_view variable);
  /// Slices are training state, which a model lacks as it does an optimizer's slots.
  static bool are_slices(std::string_view variable);

  /// For people.
  std::string describe() const;

  /// [examples, fields + 1]. The last is a key that all rows have.
  Tensor keys_of(const Examples& examples) const;
  const DynamicVariable& table_for(const std::vector<int>& row_slices) const {
    return row_slices.empty() ? totals : slices;
  }
  /// In a block: for each of the keys, what its example may see.
  std::vector<Tally> read(const Tensor& keys, const std::vector<int>& row_slices) const;

  DynamicVariable totals, slices;
  DynamicOptions limits{.initializer = 0};  ///< for counting
  std::vector<Field> fields;
  std::vector<Index> seeds;  ///< by field, since fields that share ids have the same keys
};

}  // namespace shardgrad::ctr::detail
