#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace shardgrad::detail {

__extension__ using Wide = unsigned __int128;

/// XXH3, 64 bits.
std::uint64_t hash_bytes(const void* data, std::size_t size, std::uint64_t seed = 0);
inline std::uint64_t hash_text(std::string_view text, std::uint64_t seed = 0) {
  return hash_bytes(text.data(), text.size(), seed);
}

/// MurmurHash3's finaliser, a bijection that `unscramble` undoes. Checkpoints depend on it.
constexpr std::uint64_t scramble(std::int64_t key) {
  auto x = static_cast<std::uint64_t>(key);
  x = (x ^ x >> 33) * 0xFF51AFD7ED558CCD;
  x = (x ^ x >> 33) * 0xC4CEB9FE1A85EC53;
  return x ^ x >> 33;
}

constexpr std::int64_t unscramble(std::uint64_t x) {
  x = (x ^ x >> 33) * 0x9CB4B2F8129337DB;
  x = (x ^ x >> 33) * 0x4F74430C22A54005;
  return static_cast<std::int64_t>(x ^ x >> 33);
}

/// Maps 64 evenly spread bits onto [0, bound), keeping their order.
constexpr std::uint64_t scale_to(std::uint64_t bits, std::uint64_t bound) {
  return static_cast<std::uint64_t>(Wide{bits} * bound >> 64);
}

}  // namespace shardgrad::detail
