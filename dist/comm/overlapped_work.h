#pragma once

#include <functional>
#include <utility>

namespace shardgrad::detail {

/// While it lives, a collective that has to wait does other work meanwhile.
class OverlappedWork {
 public:
  /// `do_some` does a little that needs no other rank and does not throw, and returns whether there was any.
  explicit OverlappedWork(std::function<bool()> some)
      : do_some(std::move(some)), outer_(std::exchange(current, this)) {}
  OverlappedWork(const OverlappedWork&) = delete;
  OverlappedWork& operator=(const OverlappedWork&) = delete;
  ~OverlappedWork() { current = outer_; }

  static inline thread_local const OverlappedWork* current = nullptr;
  std::function<bool()> do_some;

 private:
  const OverlappedWork* outer_;
};

}  // namespace shardgrad::detail
