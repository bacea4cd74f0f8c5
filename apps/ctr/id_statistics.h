#pragma once

#include "shardgrad/apps/ctr/block.h"
#include "shardgrad/apps/ctr/schema.h"
#include "shardgrad/dist/store.h"

namespace shardgrad::ctr {

/// How often each value of some fields has occurred, and with which labels. A trainer or a `Reader` counts
/// its rows before the first step. A training row reads only other rows, and with a time only earlier ones.
class IdStatistics {
 public:
  /// The fields may be crosses, as those of `schema.statistics()` are. A list counts as one value.
  IdStatistics(const Scope& vars, const Fields& fields);

  /// [examples, width]: for each field how far its smoothed label rate is from that of all rows, and then for
  /// each its count. Both are 0 for a new value.
  Tensor operator()(const Block& x) const;

  Index width() const { return kPer * fields_; }
  Index fields() const { return fields_; }
  static inline const Index kPer = getenv("PER") ? atoi(getenv("PER")) : 2;

 private:
  Index fields_;
  std::size_t group_;  // among the features' statistics
};

}  // namespace shardgrad::ctr
