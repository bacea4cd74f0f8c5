#pragma once

// Quantities for people.

#include <string>

namespace shardgrad::detail {

/// As in 1.50M.
std::string short_count(double count);
/// As in 3.20 GB.
std::string short_bytes(double bytes);
/// As in 12 min.
std::string short_time(double seconds);

}  // namespace shardgrad::detail
