#pragma once

#include "shardgrad/apps/ctr/block.h"
#include "shardgrad/apps/ctr/schema.h"
#include "shardgrad/dist/store.h"

namespace shardgrad::ctr {

/// About how often each id occurs in the training data. Each run adds its rows before its first step, and
/// older counts fade. They are kept in the variable `sketch` of 1 MB.
class IdCounts {
 public:
  /// The fields are single-valued, and no crosses.
  IdCounts(const Scope& vars, const Fields& fields);

  /// (log(2 + the count in other rows) - 3) / 5: [examples, fields].
  Tensor operator()(const Block& x) const;

  Index width() const { return std::ssize(sources_); }

  /// For a dynamic table: `initializer`, times sqrt(count / (count + `common`)) for each key. A common id
  /// then differs from the others at once, while a rare one, which will never outgrow its noise, starts near
  /// zero.
  Initializer for_common_ids(Initializer initializer, double common) const;

 private:
  Variable sketch_;
  std::vector<int> sources_;
};

}  // namespace shardgrad::ctr
