#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/apps/ctr/summary.h"

namespace shardgrad::ctr {

/// A run that is about to take its first step.
struct RunStart {
  TrainConfig config;  ///< with all that was inherited and derived
  Index rows = 0;
  Index files = 0;
  std::string columns;              ///< their roles, as a table for people
  Index blocks = 0;                 ///< in a batch
  std::optional<Index> resumed_at;  ///< the step
};

/// Hears from `train` and `score`. This base ignores everything.
class Observer : public virtual RunObserver {
 public:
  virtual void started(const RunStart& /*start*/) {}
  /// Every `log_every` steps, and after each validation.
  virtual void progress(const Progress& /*now*/) {}
};

}  // namespace shardgrad::ctr
