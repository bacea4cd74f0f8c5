#include "shardgrad/core/log.h"

#include <fmt/format.h>

#include <utility>

#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/base/warning_scope.h"

namespace shardgrad {
namespace {

WarningHandler& current_handler() {
  static WarningHandler handler;
  return handler;
}

}  // namespace

bool detail::WarningScope::deliver(std::string_view message) {
  WarningScope* scope = innermost_;
  if (scope == nullptr) return false;
  innermost_ = scope->outer_;
  try {
    scope->handler_(message);
  } catch (...) {
    innermost_ = scope;
    throw;
  }
  innermost_ = scope;
  return true;
}

void warn(std::string_view message) {
  if (detail::WarningScope::deliver(message)) return;
  if (current_handler()) {
    current_handler()(message);
  } else {
    detail::say(fmt::format("warning: {}", message));
  }
}

WarningHandler set_warning_handler(WarningHandler handler) {
  return std::exchange(current_handler(), std::move(handler));
}

}  // namespace shardgrad
