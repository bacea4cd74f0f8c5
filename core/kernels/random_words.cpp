#include "shardgrad/core/kernels/random_words.h"

#include <algorithm>
#include <cstring>

#include "shardgrad/core/base/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/random_words.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {

namespace {

// `philox` for a vector of rows, whose first two words go to `front` and the others to `back`. A word stays
// in the low half of a 64-bit lane, where it is multiplied without the shuffles that the compiler would add.
HWY_INLINE void draw(std::uint64_t key, const std::uint64_t* rows, std::uint64_t column, std::uint64_t* front,
                     std::uint64_t* back) {
#if HWY_TARGET == HWY_SCALAR
  const std::array<std::uint32_t, 4> words = philox(key, *rows, column);
  std::memcpy(front, words.data(), sizeof *front);
  std::memcpy(back, words.data() + 2, sizeof *back);
#else
  const hn::ScalableTag<std::uint64_t> wide;
  const hn::Repartition<std::uint32_t, decltype(wide)> narrow;
  const auto all = [wide](std::uint64_t value) HWY_ATTR { return hn::Set(wide, value); };
  auto a = hn::Load(wide, rows), b = hn::ShiftRight<32>(a), c = all(column), d = all(column >> 32);
#pragma GCC unroll 7
  for (std::uint64_t round = 0; round < kPhiloxRounds; ++round) {
    const auto first = hn::MulEven(hn::Set(narrow, kPhiloxFactors[0]), hn::BitCast(narrow, a));
    const auto second = hn::MulEven(hn::Set(narrow, kPhiloxFactors[1]), hn::BitCast(narrow, c));
    a = hn::Xor(hn::ShiftRight<32>(second), hn::Xor(b, all(key + round * kPhiloxKeySteps[0])));
    c = hn::Xor(hn::ShiftRight<32>(first), hn::Xor(d, all((key >> 32) + round * kPhiloxKeySteps[1])));
    b = second;
    d = first;
  }
  hn::Store(hn::Or(hn::And(a, all(UINT32_MAX)), hn::ShiftLeft<32>(b)), wide, front);
  hn::Store(hn::Or(hn::And(c, all(UINT32_MAX)), hn::ShiftLeft<32>(d)), wide, back);
#endif
}

}  // namespace

void fill_words(std::uint64_t key, std::span<const std::int64_t> rows, std::size_t width,
                std::uint32_t* out) {
  constexpr std::size_t kRows = 64;
  HWY_ALIGN std::uint64_t some[kRows] = {}, front[kRows], back[kRows];
  for (std::size_t first = 0; first < rows.size(); first += kRows) {
    const std::size_t count = std::min(kRows, rows.size() - first);
    std::copy_n(&rows[first], count, some);
    for (std::size_t column = 0; column < width; column += 4) {
      for (std::size_t i = 0; i < count; i += hn::Lanes(hn::ScalableTag<std::uint64_t>()))
        draw(key, some + i, column / 4, front + i, back + i);
      std::uint32_t* to = out + first * width + column;
      for (std::size_t i = 0; i < count; ++i, to += width) {
        if (column + 4 <= width) {
          std::memcpy(to, front + i, sizeof *front);
          std::memcpy(to + 2, back + i, sizeof *back);
          continue;
        }
        to[0] = static_cast<std::uint32_t>(front[i]);
        if (column + 1 < width) to[1] = static_cast<std::uint32_t>(front[i] >> 32);
        if (column + 2 < width) to[2] = static_cast<std::uint32_t>(back[i]);
      }
    }
  }
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

HWY_EXPORT(fill_words);

void fill_random_words(std::uint64_t key, std::span<const std::int64_t> rows, std::size_t width,
                       std::uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(fill_words)(key, rows, width, out);
}

}  // namespace shardgrad::detail
#endif
