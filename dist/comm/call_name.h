#pragma once

#include <string_view>
#include <utility>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// While it lives, this thread's collectives belong to this call, and match only those of the same call on
/// the other ranks. The texts must outlive it.
class CallName {
 public:
  /// `number` tells apart the stores or optimizers that a call may be made on.
  explicit CallName(std::string_view function, std::string_view variable = {}, Index number = 0)
      : name(function), subject(variable), owner(number), outer(std::exchange(innermost, this)) {}
  CallName(const CallName&) = delete;
  CallName& operator=(const CallName&) = delete;
  ~CallName() { innermost = outer; }

  static inline thread_local const CallName* innermost = nullptr;
  std::string_view name, subject;
  Index owner;
  const CallName* outer;
};

}  // namespace shardgrad::detail
