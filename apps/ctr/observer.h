#pragma once

#include <string_view>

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

/// Hears from `train` and `score`, on the thread that called them. This base ignores everything.
///
/// Every rank's observer is told the same, except that a warning about one rank's files reaches only that
/// rank. No function may call a collective.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void started(const RunStart& /*start*/) {}
  /// Every `log_every` steps, and after each validation.
  virtual void progress(const Progress& /*now*/) {}
  /// Something that was done as asked, such as which variables a warm start took.
  virtual void note(std::string_view /*message*/) {}
  /// Something that is allowed but probably unwanted.
  virtual void warning(std::string_view /*message*/) {}
  /// Asked before each batch, and several times a second during other long work. If any rank's says yes, all
  /// stop, and a run with a folder saves first.
  virtual bool stop_requested() noexcept { return false; }
};

}  // namespace shardgrad::ctr
