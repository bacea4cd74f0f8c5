#pragma once

// Speaking to people: the standard streams, and quantities in short form.

#include <string>
#include <string_view>

namespace shardgrad::detail {

/// Writes lines to stderr, with their control characters escaped. If that fails they are lost, and nothing
/// else is.
void say(std::string_view lines);

/// Puts a file in the place of each standard stream that is closed, so that no file of ours gets its number.
/// Using such a stream still fails.
void fill_closed_streams();

/// As in 1.50M.
std::string short_count(double count);
/// As in 3.20 GB.
std::string short_bytes(double bytes);
/// As in 12 min.
std::string short_time(double seconds);

}  // namespace shardgrad::detail
