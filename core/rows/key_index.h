#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// A dynamic table's keys fall into this many buckets, by the top bits of their scrambled form.
constexpr int kBucketBits = 10;
constexpr Index kBuckets = Index{1} << kBucketBits;
constexpr Index bucket_of(std::uint64_t hash) { return static_cast<Index>(hash >> (64 - kBucketBits)); }

/// Maps the scrambled keys of a range of buckets to row numbers. For one thread at a time.
///
/// Each bucket is a linear-probing table kept sorted by hash. A miss is then as cheap as a hit, and the order
/// of entries depends only on which keys are present. Buckets are made of equal pages from one pool, so one
/// bucket grows at a time and no memory is lost to fragmentation.
class KeyIndex {
 public:
  struct Entry {
    std::uint64_t hash;
    std::uint32_t row;    ///< 0 marks an empty slot
    std::uint32_t usage;  ///< for eviction: the time of the last use, or a count of uses
  };

  KeyIndex(Index first_bucket, Index end_bucket)
      : first_bucket_(first_bucket), buckets_(end_bucket - first_bucket) {}

  Index first_bucket() const { return first_bucket_; }
  Index end_bucket() const { return first_bucket_ + std::ssize(buckets_); }
  Index size() const { return size_; }
  Index bucket_size(Index bucket) const { return buckets_[bucket - first_bucket_].size; }

  /// Always inlined, since GCC drops a call whose only effect is a prefetch.
  [[gnu::always_inline]] void prefetch(std::uint64_t hash) const {
    const Bucket& bucket = buckets_[bucket_of(hash) - first_bucket_];
    if (bucket.pages.empty()) return;
    const Entry* entry = &slot(bucket, home(bucket, hash));
    __builtin_prefetch(entry);
    __builtin_prefetch(entry + kWindow);
  }

  /// Null if absent. Valid until the next insertion or erasure.
  Entry* find(std::uint64_t hash) const {
    const Bucket& bucket = buckets_[bucket_of(hash) - first_bucket_];
    if (bucket.pages.empty()) return nullptr;
    Entry& entry = slot(bucket, lower_bound(bucket, hash));
    return entry.hash == hash && entry.row != 0 ? &entry : nullptr;
  }

  /// `find` for many hashes, with their cache misses overlapped. It writes row numbers, 0 for an absent hash,
  /// and the entries, which for an absent hash are of no use.
  void find_all(std::span<const std::uint64_t> hashes, std::uint32_t* rows, Entry** entries) const;

  /// The hash must be absent.
  void insert(Entry entry);
  /// The hash must be present.
  void erase(std::uint64_t hash);
  void touch_ahead() { pool_.touch_ahead(std::size_t{pages_made_} * kPageSlots * sizeof(Entry)); }

  /// Makes room for `keys` in a bucket.
  void reserve(Index bucket, Index keys);

  /// Visits a bucket's entries in order of hash.
  template <class Visit>
  void for_each(Index bucket, Visit visit) const {
    for (const std::uint32_t page : buckets_[bucket - first_bucket_].pages) {
      Entry* entries = pool_.as<Entry>() + Index{page} * kPageSlots;
      for (Index i = 0; i < kPageSlots; ++i) {
        if (entries[i].row != 0) visit(entries[i]);
      }
    }
  }
  template <class Visit>
  void for_each(Visit visit) const {
    for (Index bucket = first_bucket(); bucket < end_bucket(); ++bucket) for_each(bucket, visit);
  }

  /// Erases the entries for which `doomed` is true, in one pass.
  template <class Doomed>
  void erase_if(Doomed doomed) {
    for (Bucket& bucket : buckets_) {
      Index next_free = 0;
      for (Index at = 0; at < std::ssize(bucket.pages) * kPageSlots; ++at) {
        const Entry entry = std::exchange(slot(bucket, at), Entry{});
        if (entry.row == 0) continue;
        if (doomed(entry)) {
          --bucket.size;
          --size_;
        } else {
          next_free = std::max(next_free, home(bucket, entry.hash));
          slot(bucket, next_free++) = entry;
        }
      }
    }
  }

 private:
  static constexpr Index kPageSlots = 256;
  static constexpr Index kWindow = 4;

  // Probes never wrap: pages reach past the home slots, and the last slot is always empty.
  struct Bucket {
    std::vector<std::uint32_t> pages;
    Index home_slots = 0;
    Index size = 0;
  };

  Entry& slot(const Bucket& bucket, std::size_t at) const {
    return pool_.as<Entry>()[std::size_t{bucket.pages[at / kPageSlots]} * kPageSlots + at % kPageSlots];
  }
  static Index home(const Bucket& bucket, std::uint64_t hash) {
    return static_cast<Index>(scale_to(hash << kBucketBits, bucket.home_slots));
  }
  // Of the next few entries, without the branches that no CPU could predict. It may miss the hash 0.
  static Index count_below(const Entry* entries, std::uint64_t hash) {
    const std::uint64_t last = hash == 0 ? 0 : hash - 1;
    Index count = 0;
    for (Index i = 0; i < kWindow; ++i) count += entries[i].hash - 1 < last ? 1 : 0;
    return count;
  }
  Index lower_bound(const Bucket& bucket, std::uint64_t hash) const {
    Index at = home(bucket, hash);
    if (at % kPageSlots < kPageSlots - kWindow) at += count_below(&slot(bucket, at), hash);
    while (slot(bucket, at).hash < hash && slot(bucket, at).row != 0) ++at;
    return at;
  }

  void add_page(Bucket& bucket);
  void rehash(Index number, Index pages);

  Index first_bucket_;
  std::vector<Bucket> buckets_;
  MappedBuffer pool_;
  std::vector<std::uint32_t> free_pages_;
  std::uint32_t pages_made_ = 0;
  Index size_ = 0;
};

}  // namespace shardgrad::detail
