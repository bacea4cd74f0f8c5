#pragma once

#include "shardgrad/apps/run_options.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/warning_scope.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// The warnings of a run or of a scoring call, each once.
class WarningLog {
 public:
  void add(std::string_view message);

  // Collectives, since a warning may have reached only one rank.
  std::vector<std::string> of_all_ranks(const Communicator& world) const;
  /// Throws if there is any, for `strict`.
  void refuse_any(const Communicator& world) const;

 private:
  std::vector<std::string> messages_;
};

/// For the length of one call that trains or scores: its thread count, and an observer that gets the warnings
/// and can stop long work.
class CallScope {
 public:
  CallScope(RunObserver& observer, std::optional<Index> threads);
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() { set_thread_count(threads_before_); }

  WarningLog& warnings() { return log_; }

 private:
  WarningLog log_;
  WarningScope warnings_;
  StopScope stops_;
  int threads_before_ = thread_count();
};

}  // namespace shardgrad::detail
