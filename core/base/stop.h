#pragma once

// Long work that can be asked to stop: it calls `check_stop` a few times a second, wherever an error on one
// rank would reach the others.

#include <functional>
#include <utility>

#include "shardgrad/core/error.h"

namespace shardgrad::detail {

class Stopped : public Error {
 public:
  Stopped() : Error("stopped on request") {}
};

/// While it lives, `check_stop` on this thread asks `is_requested`. Without one, work is never stopped.
class StopScope {
 public:
  explicit StopScope(std::function<bool()> is_requested = {})
      : is_requested_(std::move(is_requested)), outer_(std::exchange(innermost_, this)) {}
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope() { innermost_ = outer_; }

  static bool is_requested() {
    return innermost_ != nullptr && innermost_->is_requested_ && innermost_->is_requested_();
  }

 private:
  static inline thread_local const StopScope* innermost_ = nullptr;

  std::function<bool()> is_requested_;
  const StopScope* outer_;
};

inline void check_stop() {
  if (StopScope::is_requested()) throw Stopped();
}

}  // namespace shardgrad::detail
