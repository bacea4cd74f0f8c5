#pragma once

#include "shardgrad/apps/runs/warning_log.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/warning_scope.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

/// For the length of one call that trains or scores: its thread count, and an observer that gets the warnings
/// and can stop long work.
class CallScope {
 public:
  template <class Observer>
  CallScope(Observer& observer, std::optional<Index> threads)
      : warnings_([this, &observer](std::string_view message) {
          log_.add(message);
          observer.warning(message);
        }),
        stops_([&observer] { return observer.stop_requested(); }) {
    if (threads) set_thread_count(static_cast<int>(*threads));
  }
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
