#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace shardgrad::detail {

/// The checksum of TFRecord framing. Bit by bit, since those records are few and small.
inline std::uint32_t masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (0x82F63B78 & (0U - (crc & 1)));
  }
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

}  // namespace shardgrad::detail
