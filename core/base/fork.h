#pragma once

namespace shardgrad::detail {

/// While it lives, a `fork` on another thread waits, so that no child inherits a lock that is held or a table
/// that is half changed. It is for short work that calls nothing of the host's.
class NoForkScope {
 public:
  NoForkScope();
  NoForkScope(const NoForkScope&) = delete;
  NoForkScope& operator=(const NoForkScope&) = delete;
  ~NoForkScope();
};

}  // namespace shardgrad::detail
