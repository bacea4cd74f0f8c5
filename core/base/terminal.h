#pragma once

#include <string_view>

namespace shardgrad::detail {

/// Writes lines to stderr, with their control characters escaped. If that fails they are lost, and nothing
/// else is.
void say(std::string_view lines);

/// Puts a file in the place of each standard stream that is closed, so that no file of ours gets its number.
/// Using such a stream still fails.
void fill_closed_streams();

}  // namespace shardgrad::detail
