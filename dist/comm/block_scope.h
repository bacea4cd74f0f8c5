#pragma once

#include <utility>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

class WorkingSet;
class BlockScope;

inline thread_local const BlockScope* current_block = nullptr;

/// While it lives, collectives throw on this thread, and its lookups read one block's share of a working set.
class BlockScope {
 public:
  /// For a block whose ids are still being declared.
  BlockScope() : outer_(std::exchange(current_block, this)) {}
  BlockScope(WorkingSet& rows, Index number)
      : working_set(&rows), block(number), outer_(std::exchange(current_block, this)) {}
  BlockScope(const BlockScope&) = delete;
  BlockScope& operator=(const BlockScope&) = delete;
  ~BlockScope() { current_block = outer_; }

  WorkingSet* working_set = nullptr;  ///< null until the rows are fetched
  Index block = 0;

 private:
  const BlockScope* outer_;
};

}  // namespace shardgrad::detail
