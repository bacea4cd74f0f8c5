#pragma once

#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {

/// What a block has seen for a `RunningState`.
struct Observation {
  const Table* state;
  Tensor value;
};

/// The values that running states will have after a step. Computing them can fail, and storing them cannot.
class NextStates {
 public:
  /// A collective, unless the store has no such state. `blocks` are this rank's, in order.
  NextStates(const Store& store, std::span<const std::vector<Observation>> blocks);

  void store() const;

 private:
  std::vector<std::pair<Table*, Tensor>> states_;
};

}  // namespace shardgrad::detail
