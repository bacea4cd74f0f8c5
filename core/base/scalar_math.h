#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>

namespace shardgrad::detail {

// Both take exp of a negative number only, so that neither overflows.

template <class T>
T logistic(T x) {
  const T small = std::exp(-std::abs(x));
  return (x < 0 ? small : T{1}) / (1 + small);
}

template <class T>
T log_loss(T logit, T label) {
  return (logit < 0 ? T{0} : logit) - logit * label + std::log1p(std::exp(-std::abs(logit)));
}

inline double class_loss(std::span<const float> logits, float label) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return std::log(total) + largest - logits[static_cast<std::size_t>(label)];
}

/// x / y, where the least integer over -1 wraps instead of ending the process. An integer `y` is not zero.
template <class T>
T divide(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    if (y == -1) return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(x));
  }
  return x / y;
}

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
