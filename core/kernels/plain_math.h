#pragma once

// Functions for loops that the compiler turns into vector code. In float32 they have no branch and use only
// operations that IEEE 754 rounds one way, so every instruction set gives the same bits. float64, which
// serves gradient checks, takes the C library's.

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail::plain {

/// terms[0] + terms[1] x + terms[2] x² + ...
template <std::size_t kTerms>
[[gnu::always_inline]] inline float polynomial(float x, const std::array<float, kTerms>& terms) {
  float sum = terms[kTerms - 1];
#pragma GCC unroll 8
  for (std::size_t i = kTerms - 1; i > 0; --i) sum = sum * x + terms[i - 1];
  return sum;
}

// ln 2 in two parts, the first so short that its product with an exponent is exact.
constexpr float kLn2High = 355.0F / 512;
constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - 355.0 / 512);

/// 2ⁿ eʳ, where n is whole and r is small enough for a Taylor series.
[[gnu::always_inline]] inline float exp(float x) {
  constexpr float kRounder = 0x1.8p23F;  // a sum with it is whole, and has the other term in its last bits
  x = x < -104 ? -104 : x;
  x = x > 89 ? 89 : x;
  const float rounded = x * std::numbers::log2e_v<float> + kRounder;
  const float n = rounded - kRounder;
  const float r = x - n * kLn2High - n * kLn2Low;
  const float series =
      polynomial<8>(r, {1, 1, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040});
  // 2ⁿ as two factors, since n can be beyond a float's exponent.
  const std::uint32_t exponents =
      std::bit_cast<std::uint32_t>(rounded) - std::bit_cast<std::uint32_t>(kRounder) + 2 * 127;
  const std::uint32_t first = exponents / 2;
  return series * std::bit_cast<float>(first << 23) * std::bit_cast<float>((exponents - first) << 23);
}

/// log(1 + x) for x from -0.3 to 1, as the series of 2 atanh(x / (2 + x)).
[[gnu::always_inline]] inline float log1p(float x) {
  const float s = x / (2 + x);
  return s * polynomial<7>(s * s, {2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13});
}

/// n ln 2 + log m, where x is 2ⁿ m and m lies between √½ and √2.
[[gnu::always_inline]] inline float log(float x) {
  constexpr auto kRootOfHalf = std::bit_cast<std::uint32_t>(std::numbers::sqrt2_v<float> / 2);
  const bool is_denormal = x < 0x1p-126F;
  const auto bits = std::bit_cast<std::uint32_t>(x * (is_denormal ? 0x1p24F : 1));
  const std::int32_t exponent = static_cast<std::int32_t>(bits - kRootOfHalf) >> 23;
  const auto m = std::bit_cast<float>(bits - (static_cast<std::uint32_t>(exponent) << 23));
  const float n = static_cast<float>(exponent) - (is_denormal ? 24.0F : 0.0F);
  const float finite = n * kLn2High + (log1p(m - 1) + n * kLn2Low);
  const float of_positive = x < INFINITY ? finite : x;
  const float of_other = x == 0 ? -INFINITY : NAN;
  return x > 0 ? of_positive : of_other;
}

[[gnu::always_inline]] inline float tanh(float x) {
  const float small = exp(-2 * std::abs(x));
  const float far = std::copysign((1 - small) / (1 + small), x);
  const float near = x * polynomial<5>(x * x, {1, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835});
  return std::abs(x) < 0.3F ? near : far;
}

/// The standard normal distribution function, to 2e-7, by formula 7.1.26 of Abramowitz and Stegun.
[[gnu::always_inline]] inline float normal_share(float x) {
  const float t = 1 / (1 + 0.3275911F / std::numbers::sqrt2_v<float> * std::abs(x));
  const float series =
      polynomial<5>(t, {0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F});
  const float tail = t * series * exp(-x * x / 2) / 2;
  return x < 0 ? tail : 1 - tail;
}

inline double exp(double x) { return std::exp(x); }
inline double log1p(double x) { return std::log1p(x); }
inline double log(double x) { return std::log(x); }
inline double tanh(double x) { return std::tanh(x); }
inline double normal_share(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

template <class T>
[[gnu::always_inline]] inline T sigmoid(T x) {
  const T small = exp(-std::abs(x));
  return (x < 0 ? small : T{1}) / (1 + small);
}

/// Of a and b; NaN if either is.
template <class T>
[[gnu::always_inline]] inline T larger(T a, T b) {
  const T unless_nan = b > a ? b : a;
  return std::isnan(b) ? b : unless_nan;
}

template <class T>
[[gnu::always_inline]] inline T smaller(T a, T b) {
  const T unless_nan = b < a ? b : a;
  return std::isnan(b) ? b : unless_nan;
}

}  // namespace shardgrad::detail::plain
