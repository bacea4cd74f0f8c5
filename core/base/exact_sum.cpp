#include "shardgrad/core/base/exact_sum.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "shardgrad/core/base/hash.h"

namespace shardgrad::detail {

void ExactSum::add(double value) {
  if (!std::isfinite(value)) {
    ++words_[kDigits];
    return;
  }
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const auto exponent = static_cast<int>(bits >> 52 & 0x7FF);
  const std::uint64_t mantissa = (bits & ((1ULL << 52) - 1)) | (exponent > 0 ? 1ULL << 52 : 0);
  const int position = std::max(exponent, 1) - 1;
  const Wide shifted = Wide{mantissa} << (position % 32);
  const std::int64_t sign = value < 0 ? -1 : 1;
  for (int i = 0; i < 3; ++i)
    words_[position / 32 + i] += sign * static_cast<std::uint32_t>(shifted >> (32 * i));
  if (++uncarried_terms_ == 1 << 29) carry();
}

void ExactSum::add(const ExactSum& other) {
  for (int i = 0; i <= kDigits; ++i) words_[i] += other.words_[i];
  carry();
}

void ExactSum::carry() {
  for (int i = 0; i + 1 < kDigits; ++i) {
    words_[i + 1] += words_[i] >> 32;
    words_[i] &= 0xFFFFFFFF;
  }
  uncarried_terms_ = 0;
}

double ExactSum::value() const {
  if (words_[kDigits] != 0) return NAN;
  ExactSum magnitude = *this;
  magnitude.carry();
  const bool negative = magnitude.words_[kDigits - 1] < 0;
  if (negative) {
    for (std::int64_t& word : magnitude.words_) word = -word;
    magnitude.carry();
  }
  double total = 0;
  for (int i = 0; i < kDigits; ++i) {
    if (magnitude.words_[i] != 0)
      total += std::ldexp(static_cast<double>(magnitude.words_[i]), 32 * i - 1074);
  }
  return negative ? -total : total;
}

}  // namespace shardgrad::detail
