#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/core/base/prefetch.h"
#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// A dynamic table's keys fall into this many sectors, by the top bits of their scrambled form.
constexpr int kSectorBits = 10;
constexpr Index kSectors = Index{1} << kSectorBits;
constexpr Index sector_of(std::uint64_t hash) { return static_cast<Index>(hash >> (64 - kSectorBits)); }

/// Maps the scrambled keys of a range of sectors to row numbers. For one thread at a time.
///
/// Each sector is a linear-probing table kept sorted by hash. A miss is then as cheap as a hit, and the order
/// of entries depends only on which keys are present. Sectors are made of equal pages from one pool, so one
/// sector grows at a time and no memory is lost to fragmentation.
class KeyIndex {
 public:
  struct Entry {
    std::uint64_t hash;
    std::uint32_t row;    ///< 0 marks an empty slot
    std::uint32_t usage;  ///< for eviction: the time of the last use, or a count of uses
  };

  KeyIndex(Index first_sector, Index end_sector)
      : first_sector_(first_sector), sectors_(end_sector - first_sector) {}

  Index first_sector() const { return first_sector_; }
  Index end_sector() const { return first_sector_ + std::ssize(sectors_); }
  Index size() const { return size_; }
  Index sector_size(Index sector) const { return sectors_[sector - first_sector_].size; }

  /// Always inlined, since GCC drops a call whose only effect is a prefetch.
  [[gnu::always_inline]] void prefetch(std::uint64_t hash) const {
    const Sector& sector = sectors_[sector_of(hash) - first_sector_];
    if (sector.pages.empty()) return;
    const Entry* entry = &slot(sector, home(sector, hash));
    prefetch_far(entry);
    prefetch_far(entry + kLineSlots);
  }

  /// Null if absent. Valid until the next insertion or erasure.
  Entry* find(std::uint64_t hash) const {
    const Sector& sector = sectors_[sector_of(hash) - first_sector_];
    if (sector.pages.empty()) return nullptr;
    Entry& entry = slot(sector, lower_bound(sector, hash));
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

  /// Makes room for `keys` in a sector.
  void reserve(Index sector, Index keys);

  /// Visits a sector's entries in order of hash.
  template <class Visit>
  void for_each(Index sector, Visit visit) const {
    for (const std::uint32_t page : sectors_[sector - first_sector_].pages) {
      Entry* entries = pool_.as<Entry>() + Index{page} * kPageSlots;
      for (Index i = 0; i < kPageSlots; ++i) {
        if (entries[i].row != 0) visit(entries[i]);
      }
    }
  }
  template <class Visit>
  void for_each(Visit visit) const {
    for (Index sector = first_sector(); sector < end_sector(); ++sector) for_each(sector, visit);
  }

  /// Erases the entries for which `doomed` is true, in one pass.
  template <class Doomed>
  void erase_if(Doomed doomed) {
    for (Sector& sector : sectors_) {
      Index next_free = 0;
      for (Index at = 0; at < std::ssize(sector.pages) * kPageSlots; ++at) {
        const Entry entry = std::exchange(slot(sector, at), Entry{});
        if (entry.row == 0) continue;
        if (doomed(entry)) {
          --sector.size;
          --size_;
        } else {
          next_free = std::max(next_free, home(sector, entry.hash));
          slot(sector, next_free++) = entry;
        }
      }
    }
  }

 private:
  static constexpr Index kPageSlots = 256;
  static constexpr std::size_t kLineSlots = 64 / sizeof(Entry);

  // Probes never wrap: pages reach past the home slots, and the last slot is always empty.
  struct Sector {
    std::vector<std::uint32_t> pages;
    Index home_slots = 0;
    Index size = 0;
  };

  Entry& slot(const Sector& sector, std::size_t at) const {
    return pool_.as<Entry>()[std::size_t{sector.pages[at / kPageSlots]} * kPageSlots + at % kPageSlots];
  }
  static Index home(const Sector& sector, std::uint64_t hash) {
    return static_cast<Index>(scale_to(hash << kSectorBits, sector.home_slots));
  }
  // Lines and pages are aligned to their size.
  static std::size_t position_of(const Entry* entry, std::size_t slots) {
    return reinterpret_cast<std::uintptr_t>(entry) / sizeof(Entry) % slots;
  }
  // Of the entries from `first` to the last but one of its cache line, without the branches that no CPU could
  // predict. It may miss the hash 0.
  static Index count_below_in_line(const Entry* first, std::uint64_t hash) {
    const std::uint64_t last = hash == 0 ? 0 : hash - 1;
    const std::size_t start = position_of(first, kLineSlots);
    const Entry* line = first - start;
    Index count = 0;
    for (std::size_t i = 0; i + 1 < kLineSlots; ++i)
      count += static_cast<Index>(i >= start) & static_cast<Index>(line[i].hash - 1 < last);
    return count;
  }
  Index lower_bound(const Sector& sector, std::uint64_t hash) const {
    Index at = home(sector, hash);
    at += count_below_in_line(&slot(sector, at), hash);
    while (slot(sector, at).hash < hash && slot(sector, at).row != 0) ++at;
    return at;
  }

  void add_page(Sector& sector);
  void rehash(Index number, Index pages);

  Index first_sector_;
  std::vector<Sector> sectors_;
  MappedBuffer pool_;
  std::vector<std::uint32_t> free_pages_;
  std::uint32_t pages_made_ = 0;
  Index size_ = 0;
};

}  // namespace shardgrad::detail
