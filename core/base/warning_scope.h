#pragma once

#include <utility>

#include "shardgrad/core/log.h"

namespace shardgrad::detail {

/// While it lives, this thread's warnings go to `handler` instead of the process's handler. A warning from
/// within `handler` goes where it would have gone without the scope.
class WarningScope {
 public:
  explicit WarningScope(WarningHandler handler)
      : handler_(std::move(handler)), outer_(std::exchange(innermost_, this)) {}
  WarningScope(const WarningScope&) = delete;
  WarningScope& operator=(const WarningScope&) = delete;
  ~WarningScope() { innermost_ = outer_; }

  /// False if this thread has no scope.
  static bool deliver(std::string_view message);

 private:
  static inline thread_local WarningScope* innermost_ = nullptr;

  WarningHandler handler_;
  WarningScope* outer_;
};

}  // namespace shardgrad::detail
