#pragma once

#include "shardgrad/apps/ctr/block.h"
#include "shardgrad/apps/ctr/schema.h"
#include "shardgrad/dist/store.h"

namespace shardgrad::ctr {

/// How often each value of some fields has occurred, and with which labels. A trainer or a `Reader` counts
/// its rows before the first step. A training row reads only other rows, and with a time only earlier ones.
/// Where texts or side tables describe the rows, a third of the training rows read as if all their values
/// were new, since the model would otherwise never learn to do without them.
class IdStatistics {
 public:
  /// The fields may be crosses, as those of `schema.statistics()` are. A list counts as one value.
  IdStatistics(const Scope& vars, const Fields& fields);

  /// [examples, width]. A field's first input is how far its smoothed label rate is from that of all rows,
  /// and its second the count; both are 0 for a new value. The others are pieces of those two.
  Tensor operator()(const Block& x) const;

  Index width() const { return kInputs * fields_; }

 private:
  static constexpr Index kInputs = 10;

  Index fields_;
  std::size_t group_;  // among the features' statistics
  bool hides_rows_;
};

}  // namespace shardgrad::ctr
