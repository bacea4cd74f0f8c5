#pragma once

#include "shardgrad/autograd/tape.h"
#include "shardgrad/dist/exchange/block_sums.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {

/// What a rank's blocks have for the trainable variables that every rank holds.
class ReplicatedGradients {
 public:
  ReplicatedGradients(const VariableStore& store, Index all_blocks);

  /// `block` counts this rank's. Gradients of other variables are ignored. Threads may call it together.
  void add(Index block, const std::vector<SourceGradient>& gradients);

  /// Their positions here number the terms of `whole()`.
  const std::vector<Table*>& tables() const { return tables_; }
  /// Of variables that were used whole.
  const BlockSums& whole() const { return whole_; }
  /// Two for each table, to be summed over ranks: whether this one has used it whole, and by lookups.
  std::vector<Index> uses() const;
  /// Those that lookups left on a table, in block order.
  std::vector<IndexedSlices> slices_of(const Table& table) const;

 private:
  std::vector<Table*> tables_;
  Subtree mine_;
  BlockSums whole_;
  std::vector<std::vector<SourceGradient>> slices_;  // by block
};

}  // namespace shardgrad::detail
