#pragma once

#include <array>
#include <cstdint>

namespace shardgrad::detail {

/// Philox 4x32 (Salmon et al., 2011), with the seven rounds that are the fewest to pass BigCrush.
[[gnu::always_inline]] inline std::array<std::uint32_t, 4> philox(std::uint64_t key, std::uint64_t row,
                                                                  std::uint64_t column) {
  const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  std::uint32_t a = low(row), b = low(row >> 32), c = low(column), d = low(column >> 32);
#pragma GCC unroll 7
  for (std::uint32_t round = 0; round < 7; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * a, second = std::uint64_t{0xCD9E8D57} * c;
    a = low(second >> 32) ^ b ^ (low(key) + round * 0x9E3779B9);
    c = low(first >> 32) ^ d ^ (low(key >> 32) + round * 0xBB67AE85);
    b = low(second);
    d = low(first);
  }
  return {a, b, c, d};
}

}  // namespace shardgrad::detail
