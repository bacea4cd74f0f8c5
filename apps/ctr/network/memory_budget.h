#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/core/base/machine.h"
#include "shardgrad/io/checkpoint.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// Adds up what a rank is about to need, and throws as soon as that cannot fit. Under a control group's limit
/// the allocation itself would succeed, and the kernel would kill the rank later without a word.
///
/// It aims low: buffers that depend on the data are left out, and the first block stands for all.
class MemoryBudget {
 public:
  /// A collective. `training` is settled, or null for a model that only scores.
  MemoryBudget(const Communicator& world, const TrainConfig::Training* training);

  /// `what` is named if it tips the total over, and so is the `remedy`.
  void add(double bytes, std::string_view what, std::string_view remedy);
  void add_variable(const CreationHooks::Allocation& variable);
  /// The rows of a checkpoint's dynamic tables.
  void add_saved_rows(const Checkpoint& checkpoint, Precision precision);

 private:
  MemoryLimit limit_;
  int ranks_;
  double table_copies_ = 1, dense_copies_ = 1;
  double total_;
};

}  // namespace shardgrad::ctr::detail
