#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/apps/runs/memory_budget.h"
#include "shardgrad/io/checkpoint.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// What a click model needs. It aims low: buffers that depend on the data are left out, and the first block
/// stands for all.
class MemoryBudget : public RankMemory {
 public:
  /// A collective. `training` is settled, or null for a model that only scores.
  MemoryBudget(const Communicator& world, const TrainConfig::Training* training);

  void add_variable(const CreationHooks::Allocation& variable);
  /// The rows of a checkpoint's dynamic tables.
  void add_saved_rows(const Checkpoint& checkpoint, Precision precision);

 private:
  int ranks_;
  double table_copies_ = 1, dense_copies_ = 1;
};

}  // namespace shardgrad::ctr::detail
