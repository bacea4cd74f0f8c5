#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "shardgrad/core/rows/key_index.h"

namespace shardgrad::detail {

/// Counts the scrambled keys of a range of buckets in fixed memory: a count-min sketch for each bucket.
/// Counts saturate at 255 and may be too high.
/// They do not depend on the order of the additions between two calls of `age`.
class CountSketch {
 public:
  /// A bucket's state, as checkpoints store it.
  static constexpr Index kBucketBytes = 16384;

  CountSketch(Index first_bucket, Index end_bucket)
      : first_bucket_(first_bucket), buckets_(end_bucket - first_bucket) {
    memory_.reserve(buckets_ * kBucketBytes);
  }

  void prefetch(std::uint64_t hash) const { __builtin_prefetch(line(hash)); }

  void add(std::uint64_t hash, std::uint32_t count) {
    ++bucket(bucket_of(hash)).additions;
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

  /// Halves each bucket that has taken so many keys that it would begin to overcount.
  void age() {
    for (Bucket& state : std::span(memory_.as<Bucket>(), buckets_)) {
      if (state.additions < kBucketBytes / 8) continue;
      state.additions = 0;
      for (std::uint8_t& counter : state.counters) counter /= 2;
    }
  }

  std::span<std::byte> bytes(Index number) const {
    return std::as_writable_bytes(std::span(&bucket(number), 1));
  }

 private:
  // A key's counters share a cache line, one in each quarter.
  static constexpr int kProbes = 4;
  static constexpr Index kLines = kBucketBytes / 64 - 1;

  struct Bucket {
    std::array<std::uint8_t, kLines * 64> counters;
    alignas(64) std::uint32_t additions;
  };
  static_assert(sizeof(Bucket) == kBucketBytes);

  Bucket& bucket(Index number) const { return memory_.as<Bucket>()[number - first_bucket_]; }
  std::uint8_t* line(std::uint64_t hash) const {
    return bucket(bucket_of(hash)).counters.data() + scale_to(hash << kBucketBits, kLines) * 64;
  }
  static int probe(std::uint64_t hash, int i) { return i * 16 + static_cast<int>(hash >> (4 * i) & 15); }

  Index first_bucket_;
  Index buckets_;
  MappedBuffer memory_;
};

}  // namespace shardgrad::detail
