#include "shardgrad/core/log.h"

#include <fmt/core.h>

#include <utility>

namespace shardgrad {
namespace {

WarningHandler& current_handler() {
  static WarningHandler handler;
  return handler;
}

}  // namespace

void warn(std::string_view message) {
  if (current_handler()) {
    current_handler()(message);
  } else {
    fmt::print(stderr, "warning: {}\n", message);
  }
}

WarningHandler set_warning_handler(WarningHandler handler) {
  return std::exchange(current_handler(), std::move(handler));
}

}  // namespace shardgrad
