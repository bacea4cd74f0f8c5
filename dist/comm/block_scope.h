#pragma once

#include <utility>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

class WorkingSet;
class BlockScope;

inline thread_local const BlockScope* current_block = nullptr;

/// While it lives, this thread's lookups read one block's share of a working set, and collectives throw.
class BlockScope {
 public:
  BlockScope(WorkingSet& set, Index number, bool has_rows)
      : working_set(&set), block(number), pulled(has_rows), outer_(std::exchange(current_block, this)) {}
  BlockScope(const BlockScope&) = delete;
  BlockScope& operator=(const BlockScope&) = delete;
  ~BlockScope() { current_block = outer_; }

  WorkingSet* working_set;
  Index block;
  bool pulled;  ///< false while ids are still being declared

 private:
  const BlockScope* outer_;
};

}  // namespace shardgrad::detail
