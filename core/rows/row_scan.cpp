#include "shardgrad/core/rows/row_scan.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "shardgrad/core/error.h"

namespace shardgrad::detail {
namespace {

using Entry = KeyIndex::Entry;

bool is_cold(const Entry& entry) { return (entry.row & RowStore::kOnDisk) != 0; }

// Gives a store's cold rows in the order of its index.
//
// That order is cut into slabs that fit in memory. One pass over the log deals each row, with its place in
// its slab, to the slab's part of a scratch file. Each slab is then read whole, when it is needed, and put in
// order. Rows that are only one slab go straight to their places.
class SortedColdRows {
 public:
  SortedColdRows(const RowStore& store, Index sort_bytes) : store_(&store), row_bytes_(store.row_bytes()) {
    std::vector<std::uint32_t> places(store.log_records(), kDead);
    store.index().for_each([&](const Entry& entry) {
      if (!is_cold(entry)) return;
      places[entry.row ^ RowStore::kOnDisk] = static_cast<std::uint32_t>(rows_);
      ++rows_;
    });
    // The slabs' write buffers together are as large as one slab, and each should still be worth a write.
    const double balanced = std::sqrt(static_cast<double>(rows_ * row_bytes_) * kLeastWriteBytes);
    slab_rows_ = std::max(sort_bytes, static_cast<Index>(balanced)) / row_bytes_ + 1;
    if (rows_ <= slab_rows_) {
      slab_.resize(rows_ * row_bytes_);
      store.scan_log([&](Index record, const std::byte* row) {
        if (places[record] != kDead) std::memcpy(&slab_[places[record] * row_bytes_], row, row_bytes_);
      });
      return;
    }
    try {
      deal(places);
    } catch (const Error&) {
      // A full disk may be why the run is being saved.
      scratch_ = {};
      reads_singly_ = true;
    }
  }

  const std::byte* next(const Entry& entry) {
    if (reads_singly_) {
      slab_.resize(row_bytes_);
      store_->read(entry.row, slab_.data());
      return slab_.data();
    }
    const Index place = next_row_ % slab_rows_;
    if (place == 0 && scratch_) load_slab(next_row_);
    ++next_row_;
    return &slab_[place * row_bytes_];
  }

 private:
  static constexpr std::uint32_t kDead = UINT32_MAX;
  static constexpr Index kLeastWriteBytes = Index{64} << 10;

  Index dealt_bytes() const { return Index{sizeof(std::uint32_t)} + row_bytes_; }

  void deal(const std::vector<std::uint32_t>& places) {
    struct Pile {
      std::vector<std::byte> waiting;
      Index offset;
    };
    scratch_ = File::scratch(store_->disk_folder());
    std::vector<Pile> piles;
    for (Index first = 0; first < rows_; first += slab_rows_) piles.push_back({{}, first * dealt_bytes()});
    const auto flush = [&](Pile& pile) {
      scratch_.write(pile.offset, pile.waiting.data(), std::ssize(pile.waiting));
      pile.offset += std::ssize(pile.waiting);
      pile.waiting.clear();
    };
    store_->scan_log([&](Index record, const std::byte* row) {
      if (places[record] == kDead) return;
      Pile& pile = piles[places[record] / slab_rows_];
      const auto place = static_cast<std::uint32_t>(places[record] % slab_rows_);
      const std::span<const std::byte> place_bytes = std::as_bytes(std::span(&place, 1));
      pile.waiting.insert(pile.waiting.end(), place_bytes.begin(), place_bytes.end());
      pile.waiting.insert(pile.waiting.end(), row, row + row_bytes_);
      if (std::ssize(pile.waiting) >= kLeastWriteBytes) flush(pile);
    });
    std::ranges::for_each(piles, flush);
  }

  void load_slab(Index first_row) {
    const Index rows = std::min(slab_rows_, rows_ - first_row);
    const Index piece_rows = (Index{1} << 20) / dealt_bytes() + 1;
    slab_.resize(rows * row_bytes_);
    std::vector<std::byte> piece;
    for (Index done = 0; done < rows; done += piece_rows) {
      piece.resize(std::min(piece_rows, rows - done) * dealt_bytes());
      scratch_.read((first_row + done) * dealt_bytes(), piece.data(), std::ssize(piece));
      for (std::size_t at = 0; at < piece.size(); at += dealt_bytes()) {
        std::uint32_t place = 0;
        std::memcpy(&place, &piece[at], sizeof place);
        std::memcpy(&slab_[place * row_bytes_], &piece[at + sizeof place], row_bytes_);
      }
    }
  }

  const RowStore* store_;
  Index row_bytes_;
  Index rows_ = 0;
  Index slab_rows_ = 1;
  Index next_row_ = 0;
  std::vector<std::byte> slab_;
  File scratch_;
  bool reads_singly_ = false;
};

void scan_in_any_order(const RowStore& store, const RowVisitor& visit) {
  std::vector<const Entry*> cold(store.log_records());
  store.index().for_each([&](const Entry& entry) {
    if (is_cold(entry)) {
      cold[entry.row ^ RowStore::kOnDisk] = &entry;
    } else {
      visit(entry, store.row(entry.row));
    }
  });
  store.scan_log([&](Index record, const std::byte* row) {
    if (cold[record] != nullptr) visit(*cold[record], row);
  });
}

}  // namespace

void scan_store(const RowStore& store, RowOrder order, const RowVisitor& visit, Index sort_bytes) {
  if (order == RowOrder::any) return scan_in_any_order(store, visit);
  SortedColdRows cold(store, sort_bytes);
  store.index().for_each(
      [&](const Entry& entry) { visit(entry, is_cold(entry) ? cold.next(entry) : store.row(entry.row)); });
}

}  // namespace shardgrad::detail
