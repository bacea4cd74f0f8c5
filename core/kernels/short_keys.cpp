// XXH3's formula for inputs of four to eight bytes, on vectors.

#include "shardgrad/core/kernels/short_keys.h"

#include "shardgrad/core/base/hash.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/short_keys.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {

std::uint64_t hash_cells(const char* text, const std::uint32_t* ends, std::size_t cells,
                         const std::uint64_t* masks, const std::uint64_t* empty_keys, Index* keys) {
  const hn::CappedTag<std::uint64_t, ShortKeys::kOverrun> d;
  const hn::Rebind<std::uint32_t, decltype(d)> narrow;
  const auto all = [d](std::uint64_t value) HWY_ATTR { return hn::Set(d, value); };
  const auto multiplier = all(0x9FB21C651E98DF25), low_half = all(0xFFFFFFFF);
  std::uint64_t left = 0;
  for (std::size_t i = 0; i < cells; i += hn::MaxLanes(d)) {
    const auto narrow_start = hn::LoadU(narrow, ends + i) + hn::Set(narrow, 1);
    const auto size = hn::PromoteTo(d, hn::LoadU(narrow, ends + i + 1) - narrow_start);
    const auto start = hn::IfThenElseZero(hn::FirstN(d, cells - i), hn::PromoteTo(d, narrow_start));
    const auto bytes = hn::GatherOffset(d, reinterpret_cast<const std::uint64_t*>(text),
                                        hn::BitCast(hn::RebindToSigned<decltype(d)>(), start));
    const auto spare_bits = hn::And(hn::ShiftLeft<3>(all(8) - size), all(63));

    // The first four bytes above the last four.
    auto x = hn::Xor(hn::Or(hn::ShiftLeft<32>(bytes), hn::ShiftRight<32>(bytes << spare_bits)),
                     hn::LoadU(d, masks + i));
    x = hn::Xor(x, hn::Xor(hn::RotateRight<15>(x), hn::RotateRight<40>(x))) * multiplier;
    x = hn::Xor(x, hn::ShiftRight<35>(x) + size) * multiplier;
    x = hn::Xor(x, hn::ShiftRight<28>(x));
    const auto is_empty = size == hn::Zero(d);
    hn::StoreU(hn::IfThenElse(is_empty, hn::LoadU(d, empty_keys + i), x), d,
               reinterpret_cast<std::uint64_t*>(keys) + i);

    const auto low_bytes =
        hn::And(hn::AndNot(bytes, bytes - all(0x3030303030303030)), all(0x8080808080808080)) << spare_bits;
    const auto first_four = hn::And(bytes, low_half);
    const auto is_word =
        hn::Or(hn::Or(first_four, all(0x20202020)) == all(0x6C6C756E), first_four == all(0x3E414E3C));
    const auto is_plain = hn::AndNot(is_word, hn::And(size - all(4) < all(5), low_bytes == hn::Zero(d)));
    std::uint64_t bits = 0;
    hn::StoreMaskBits(d, hn::AndNot(hn::Or(is_plain, is_empty), hn::FirstN(d, cells - i)),
                      reinterpret_cast<std::uint8_t*>(&bits));
    left |= bits << i;
  }
  return left;
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

HWY_EXPORT(hash_cells);

ShortKeys::ShortKeys(std::span<const std::uint64_t> seeds) : cells_(seeds.size()) {
  constexpr std::uint64_t kOfSecret = 0x1CAD21F72C81017C ^ 0xDB979083E96DD4DE;  // its second and third word
  for (const std::uint64_t seed : seeds) {
    masks_.push_back(kOfSecret -
                     (seed ^ std::uint64_t{__builtin_bswap32(static_cast<std::uint32_t>(seed))} << 32));
    empty_keys_.push_back(hash_text("", seed));
  }
  masks_.resize(kMostCells);
  empty_keys_.resize(kMostCells);
}

std::uint64_t ShortKeys::hash(const char* text, const std::uint32_t* ends, Index* keys) const {
  return HWY_DYNAMIC_DISPATCH(hash_cells)(text, ends, cells_, masks_.data(), empty_keys_.data(), keys);
}

}  // namespace shardgrad::detail
#endif
