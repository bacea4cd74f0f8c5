#pragma once

#include <bit>
#include <cstdint>

namespace shardgrad::detail {

/// To nearest, ties to even. As in x86's instruction, a denormal becomes zero and a NaN stays one.
constexpr std::uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t size = bits & 0x7FFFFFFF;
  const std::uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
  const std::uint32_t result = size > 0x7F800000 ? bits | 0x400000
                               : size < 0x800000 ? bits & 0x80000000
                                                 : rounded;
  return static_cast<std::uint16_t>(result >> 16);
}

constexpr float from_bf16(std::uint16_t half) { return std::bit_cast<float>(std::uint32_t{half} << 16); }

}  // namespace shardgrad::detail
