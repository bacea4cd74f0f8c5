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

// The compiler draws for many rows at once.
void fill_words(std::uint64_t key, std::span<const std::int64_t> rows, std::size_t width,
                std::uint32_t* out) {
  constexpr std::size_t kRows = 64;
  std::uint32_t words[4 * kRows];
  for (std::size_t first = 0; first < rows.size(); first += kRows) {
    const std::size_t count = std::min(kRows, rows.size() - first);
    for (std::size_t column = 0; column < width; column += 4) {
      for (std::size_t i = 0; i < count; ++i) {
        const std::array<std::uint32_t, 4> drawn = philox(key, rows[first + i], column / 4);
        for (std::size_t j = 0; j < 4; ++j) words[4 * i + j] = drawn[j];
      }
      std::uint32_t* to = out + first * width + column;
      for (std::size_t i = 0; i < count; ++i, to += width) {
        if (column + 4 <= width) {
          std::memcpy(to, words + 4 * i, 4 * sizeof *to);
          continue;
        }
        for (std::size_t j = 0; j < 3; ++j) {
          if (column + j < width) to[j] = words[4 * i + j];
        }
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
