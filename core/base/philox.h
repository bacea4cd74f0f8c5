#pragma once

#include <array>
#include <cstdint>

namespace shardgrad::detail {

constexpr std::uint32_t kPhiloxRounds = 7;  // the fewest to pass BigCrush
constexpr std::array<std::uint32_t, 2> kPhiloxFactors = {0xD2511F53, 0xCD9E8D57};
constexpr std::array<std::uint32_t, 2> kPhiloxKeySteps = {0x9E3779B9, 0xBB67AE85};

/// Philox 4x32 (Salmon et al., 2011).
[[gnu::always_inline]] inline std::array<std::uint32_t, 4> philox(std::uint64_t key, std::uint64_t row,
                                                                  std::uint64_t column) {
  const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  std::uint32_t a = low(row), b = low(row >> 32), c = low(column), d = low(column >> 32);
#pragma GCC unroll 7
  for (std::uint32_t round = 0; round < kPhiloxRounds; ++round) {
    const std::uint64_t first = std::uint64_t{kPhiloxFactors[0]} * a,
                        second = std::uint64_t{kPhiloxFactors[1]} * c;
    a = low(second >> 32) ^ b ^ (low(key) + round * kPhiloxKeySteps[0]);
    c = low(first >> 32) ^ d ^ (low(key >> 32) + round * kPhiloxKeySteps[1]);
    b = low(second);
    d = low(first);
  }
  return {a, b, c, d};
}

}  // namespace shardgrad::detail
