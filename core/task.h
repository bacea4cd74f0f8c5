#pragma once

#include <cstdint>

namespace shardgrad {

/// What a label is: one of two classes, or a real number.
enum class Task : std::uint8_t { binary, regression };

}  // namespace shardgrad
