#include "shardgrad/core/kernels/scan.h"

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/scan.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

// One bit for each of 64 bytes.
template <class Test>
HWY_INLINE std::uint64_t matches(const char* text, const Test& test) {
  const hn::CappedTag<std::uint8_t, 64> d;
  std::uint64_t all = 0;
  for (std::size_t i = 0; i < 64; i += hn::MaxLanes(d)) {
    std::uint64_t some = 0;
    hn::StoreMaskBits(d, test(d, hn::LoadU(d, reinterpret_cast<const std::uint8_t*>(text) + i)),
                      reinterpret_cast<std::uint8_t*>(&some));
    all |= some << i;
  }
  return all;
}

}  // namespace

LineScan scan_line(std::string_view line, char separator, std::uint32_t* offsets) {
  Index count = 0;
  std::uint64_t unusual = 0;
  for (std::uint32_t at = 0; at < line.size(); at += 64) {
    const std::uint64_t inside = line.size() - at >= 64 ? ~0ULL : (1ULL << (line.size() - at)) - 1;
    std::uint64_t found = inside & matches(line.data() + at, [&](auto d, auto bytes) HWY_ATTR {
                            return bytes == hn::Set(d, static_cast<std::uint8_t>(separator));
                          });
    unusual |= inside & ~found & matches(line.data() + at, [](auto d, auto bytes) HWY_ATTR {
                 // 0xA0 ends a no-break space.
                 return hn::Or(hn::Or(bytes < hn::Set(d, ' ' + 1), bytes == hn::Set(d, '"')),
                               bytes == hn::Set(d, 0xA0));
               });
    std::uint32_t* next = offsets + count;
    count += static_cast<Index>(hwy::PopCount(found));
    // Eight at a time, wanted or not, and never of a zero, which would each cost a branch.
    for (; found != 0; next += 8) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i, found &= found - 1) next[i] = at + std::countr_zero(found | 1ULL << 63);
    }
  }
  return {count, unusual == 0};
}

const char* scan_to_newline_or_quote(const char* begin, const char* end) {
  for (; begin < end; begin += 64) {
    const std::uint64_t found = matches(begin, [](auto d, auto bytes) HWY_ATTR {
      return hn::Or(bytes == hn::Set(d, '\n'), bytes == hn::Set(d, '"'));
    });
    if (found != 0) return std::min(end, begin + std::countr_zero(found));
  }
  return end;
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

HWY_EXPORT(scan_line);
HWY_EXPORT(scan_to_newline_or_quote);

LineScan find_separators(std::string_view line, char separator, std::uint32_t* offsets) {
  return HWY_DYNAMIC_DISPATCH(scan_line)(line, separator, offsets);
}

const char* find_newline_or_quote(const char* begin, const char* end) {
  return HWY_DYNAMIC_DISPATCH(scan_to_newline_or_quote)(begin, end);
}

}  // namespace shardgrad::detail
#endif
