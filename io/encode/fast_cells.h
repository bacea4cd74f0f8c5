#pragma once

// The innermost work of the encoder, inlined into its loops.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cstring>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/schema/column_survey.h"
#include "shardgrad/io/schema/ids.h"

namespace shardgrad::detail {

constexpr std::uint32_t kTabledLogs = 4096;
constexpr std::uint32_t kNotSmall = UINT32_MAX;

inline const std::array<float, kTabledLogs>& tabled_logs() {
  static const auto logs = [] {
    std::array<float, kTabledLogs> table{};
    for (std::uint32_t i = 0; i < kTabledLogs; ++i) table[i] = signed_log(static_cast<float>(i));
    return table;
  }();
  return logs;
}

// Up to seven digits, without a branch on their number; an empty cell gives 0. It reads eight bytes, shifts
// out those past the cell, checks that each of the rest is a digit, and joins neighbours: to two digits,
// four, eight.
inline std::uint32_t small_number(std::string_view cell) {
  if (cell.size() > 7) return kNotSmall;
  std::uint64_t digits = 0;
  std::memcpy(&digits, cell.data(), sizeof digits);
  digits = (digits ^ 0x3030303030303030) << 8 << (56 - 8 * cell.size());
  if ((((digits + 0x7676767676767676) | digits) & 0x8080808080808080) != 0) return kNotSmall;
  digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
  digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
  return static_cast<std::uint32_t>(digits * 10000 + (digits >> 32));
}

[[gnu::flatten]] inline Index key_of(std::string_view token, std::uint64_t seed) {
  // One hash, but inlined for short tokens, where it is a few instructions.
  if (token.size() <= 16) return static_cast<Index>(XXH3_64bits_withSeed(token.data(), token.size(), seed));
  return static_cast<Index>(detail::hash_text(token, seed));
}

// How many boundaries lie below the value. Counting them all, sixteen at a time, is faster than a search.
inline std::size_t bucket_of(float value, std::span<const float> boundaries) {
  using Four = float __attribute__((vector_size(16)));
  const auto test = [&](std::size_t first) {
    Four four;
    std::memcpy(&four, &boundaries[first], sizeof four);
    return four < value;  // -1 where true
  };
  decltype(test(0)) below{};
  for (std::size_t i = 0; i < boundaries.size(); i += 16) {
    below -= (test(i) + test(i + 4)) + (test(i + 8) + test(i + 12));
  }
  return below[0] + below[1] + below[2] + below[3];
}

}  // namespace shardgrad::detail
