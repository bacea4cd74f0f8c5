#pragma once

#include <utility>

#include <vector>
#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

class WorkingSet;
struct Observation;
class BlockScope;

inline thread_local const BlockScope* current_block = nullptr;

/// While it lives, collectives throw on this thread, and its lookups read one block's share of a working set.
class BlockScope {
 public:
  /// For a block whose ids are still being declared.
  BlockScope() : outer_(std::exchange(current_block, this)) {}
  BlockScope(WorkingSet& rows, Index number, std::vector<Observation>* kept = nullptr)
      : working_set(&rows), block(number), observations(kept), outer_(std::exchange(current_block, this)) {}
  BlockScope(const BlockScope&) = delete;
  BlockScope& operator=(const BlockScope&) = delete;
  ~BlockScope() { current_block = outer_; }

  WorkingSet* working_set = nullptr;  ///< null until the rows are fetched
  Index block = 0;
  std::vector<Observation>* observations = nullptr;  ///< null unless the block trains

 private:
  const BlockScope* outer_;
};

}  // namespace shardgrad::detail
