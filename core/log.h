#pragma once

#include <functional>
#include <string_view>

namespace shardgrad {

using WarningHandler = std::function<void(std::string_view)>;

/// Reports something that is allowed but probably unwanted. It goes to stderr unless a handler is set.
void warn(std::string_view message);

/// Returns the previous handler; an empty one means stderr. Not thread safe.
WarningHandler set_warning_handler(WarningHandler handler);

}  // namespace shardgrad
