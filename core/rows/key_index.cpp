#include "shardgrad/core/rows/key_index.h"

#include <algorithm>
#include <array>

namespace shardgrad::detail {
namespace {

constexpr Index kOverflowSlots = 32;
// Small sectors double, for speed. Large ones grow by a fifth, which keeps them under 24 bytes a key.
constexpr Index kSmallPages = 16;

Index most_keys(Index home_slots) { return home_slots * 13 / 16; }

}  // namespace

void KeyIndex::add_page(Sector& sector) {
  if (free_pages_.empty()) {
    pool_.reserve((pages_made_ + std::size_t{1}) * kPageSlots * sizeof(Entry));
    sector.pages.push_back(pages_made_++);
    return;
  }
  std::fill_n(pool_.as<Entry>() + Index{free_pages_.back()} * kPageSlots, kPageSlots, Entry{});
  sector.pages.push_back(free_pages_.back());
  free_pages_.pop_back();
}

void KeyIndex::rehash(Index number, Index pages) {
  Sector& old = sectors_[number - first_sector_];
  Sector grown{.pages = {}, .home_slots = pages * kPageSlots - kOverflowSlots, .size = old.size};
  // Room for the worst overflow, so that the pool stays put while it is walked.
  pool_.reserve((pages_made_ + pages + old.pages.size()) * kPageSlots * sizeof(Entry));
  grown.pages.reserve(pages);
  while (std::ssize(grown.pages) < pages) add_page(grown);
  Index next_free = 0;
  for (const std::uint32_t page : old.pages) {
    // An empty entry is written too, and then overwritten, which is cheaper than a branch.
    for (const Entry entry : std::span(pool_.as<Entry>() + page * kPageSlots, kPageSlots)) {
      next_free = std::max(next_free, home(grown, entry.hash));
      slot(grown, next_free) = entry;
      next_free += entry.row != 0 ? 1 : 0;
      if (next_free == std::ssize(grown.pages) * kPageSlots) add_page(grown);
    }
  }
  free_pages_.insert(free_pages_.end(), old.pages.begin(), old.pages.end());
  old = std::move(grown);
}

void KeyIndex::reserve(Index sector, Index keys) {
  if (keys <= most_keys(sectors_[sector - first_sector_].home_slots)) return;
  rehash(sector, (keys * 4 / 3 + kOverflowSlots) / kPageSlots + 1);
}

// The time goes into fetching cache lines, so each pass searches one line for each hash that is still open.
// Which ones are cannot be predicted, so the passes list them without a branch.
void KeyIndex::find_all(std::span<const std::uint64_t> hashes, std::uint32_t* rows, Entry** entries) const {
  alignas(kLineSlots * sizeof(Entry)) static std::array<Entry, kLineSlots> nothing{};
  const std::size_t count = hashes.size();
  for (std::size_t i = 0; i < count; ++i) {
    const Sector& sector = sectors_[sector_of(hashes[i]) - first_sector_];
    entries[i] = sector.pages.empty() ? nothing.data() : &slot(sector, home(sector, hashes[i]));
  }

  std::vector<std::uint32_t> open(count + 1);
  std::size_t still_open = 0;
  const auto search_line = [&](std::uint32_t i) {
    const std::uint64_t hash = hashes[i];
    Entry* entry = entries[i] + count_below_in_line(entries[i], hash);
    entries[i] = entry;
    rows[i] = entry->row & (0U - static_cast<std::uint32_t>(entry->hash == hash));
    open[still_open] = i;
    still_open += static_cast<std::size_t>(entry->hash < hash) & static_cast<std::size_t>(entry->row != 0);
  };
  for (std::size_t i = 0; i < count; ++i) {
    prefetch_far(entries[std::min(i + kFarAhead, count - 1)]);
    search_line(i);
  }
  while (still_open > 0) {
    const std::size_t in_pass = std::exchange(still_open, 0);
    for (std::size_t n = 0; n < in_pass; ++n) {
      prefetch_far(entries[open[std::min(n + kFarAhead / 2, in_pass - 1)]] + 1);
      const std::uint32_t i = open[n];
      ++entries[i];
      if (position_of(entries[i], kPageSlots) == 0) {  // the sector's next page lies elsewhere
        const Sector& sector = sectors_[sector_of(hashes[i]) - first_sector_];
        entries[i] = &slot(sector, lower_bound(sector, hashes[i]));
      }
      search_line(i);
    }
  }
}

void KeyIndex::insert(Entry entry) {
  const Index number = sector_of(entry.hash);
  Sector& sector = sectors_[number - first_sector_];
  if (sector.size >= most_keys(sector.home_slots)) {
    const Index pages = std::ssize(sector.pages);
    rehash(number, pages < kSmallPages ? std::max<Index>(1, 2 * pages) : pages + pages / 5);
  }
  const Index at = lower_bound(sector, entry.hash);
  Index gap = at;
  while (slot(sector, gap).row != 0) ++gap;
  if (gap + 1 == std::ssize(sector.pages) * kPageSlots) add_page(sector);
  for (; gap > at; --gap) slot(sector, gap) = slot(sector, gap - 1);
  slot(sector, at) = entry;
  ++sector.size;
  ++size_;
}

void KeyIndex::erase(std::uint64_t hash) {
  Sector& sector = sectors_[sector_of(hash) - first_sector_];
  Index at = lower_bound(sector, hash);
  for (; slot(sector, at + 1).row != 0 && home(sector, slot(sector, at + 1).hash) <= at; ++at) {
    slot(sector, at) = slot(sector, at + 1);
  }
  slot(sector, at) = {};
  --sector.size;
  --size_;
}

}  // namespace shardgrad::detail
