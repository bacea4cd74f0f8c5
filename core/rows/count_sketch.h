#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "shardgrad/core/rows/key_index.h"

namespace shardgrad::detail {

/// Counts the scrambled keys of a range of sectors in fixed memory: a count-min sketch for each sector.
/// Counts saturate at 255 and may be too high.
/// They do not depend on the order of the additions between two calls of `age`.
class CountSketch {
 public:
  /// A sector's state, as checkpoints store it.
  static constexpr Index kSectorBytes = 16384;

  CountSketch(Index first_sector, Index end_sector)
      : first_sector_(first_sector), sectors_(end_sector - first_sector) {
    memory_.reserve(sectors_ * kSectorBytes);
  }

  void prefetch(std::uint64_t hash) const { __builtin_prefetch(line(hash)); }

  void add(std::uint64_t hash, std::uint32_t count) {
    ++sector(sector_of(hash)).additions;
    std::uint8_t* counters = line(hash);
    for (int i = 0; i < kProbes; ++i) {
      std::uint8_t& counter = counters[probe(hash, i)];
      counter = static_cast<std::uint8_t>(std::min<Index>(255, Index{counter} + count));
    }
  }

  Index count(std::uint64_t hash) const {
    const std::uint8_t* counters = line(hash);
    Index least = 255;
    for (int i = 0; i < kProbes; ++i) least = std::min<Index>(least, counters[probe(hash, i)]);
    return least;
  }

  /// Halves each sector that has taken so many keys that it would begin to overcount.
  void age() {
    for (Sector& state : std::span(memory_.as<Sector>(), sectors_)) {
      if (state.additions < kSectorBytes / 8) continue;
      state.additions = 0;
      for (std::uint8_t& counter : state.counters) counter /= 2;
    }
  }

  std::span<std::byte> bytes(Index number) const {
    return std::as_writable_bytes(std::span(&sector(number), 1));
  }

 private:
  // A key's counters share a cache line, one in each quarter.
  static constexpr int kProbes = 4;
  static constexpr Index kLines = kSectorBytes / 64 - 1;

  struct Sector {
    std::array<std::uint8_t, kLines * 64> counters;
    alignas(64) std::uint32_t additions;
  };
  static_assert(sizeof(Sector) == kSectorBytes);

  Sector& sector(Index number) const { return memory_.as<Sector>()[number - first_sector_]; }
  std::uint8_t* line(std::uint64_t hash) const {
    return sector(sector_of(hash)).counters.data() + scale_to(hash << kSectorBits, kLines) * 64;
  }
  static int probe(std::uint64_t hash, int i) { return i * 16 + static_cast<int>(hash >> (4 * i) & 15); }

  Index first_sector_;
  Index sectors_;
  MappedBuffer memory_;
};

}  // namespace shardgrad::detail
