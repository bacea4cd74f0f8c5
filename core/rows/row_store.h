#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "shardgrad/core/base/file.h"
#include "shardgrad/core/rows/key_index.h"

namespace shardgrad::detail {

/// Equal rows of bytes under scrambled keys, for one thread at a time. Row 0 belongs to no key.
///
/// With a memory budget, rows that have not been used lately move to a log on disk, and `Entry::row` then has
/// `kOnDisk` set. A clock sweep chooses them. The log is compacted when more than half of it is dead.
class RowStore {
 public:
  static constexpr std::uint32_t kOnDisk = 1U << 31;

  struct DiskTier {
    Index memory_bytes;
    std::filesystem::path folder;
  };

  /// The live records of the log in a new file, so that a write that fails leaves the store as it was.
  struct NewLog {
    struct Group {
      std::uint64_t live = 0;  ///< a bit for each of 64 records of the old log
      std::uint32_t live_before = 0;
    };
    File file;
    std::vector<Group> groups;
    Index records = 0;
  };

  RowStore(Index first_sector, Index end_sector, Index row_bytes, std::optional<DiskTier> tier);

  KeyIndex& index() { return index_; }
  const KeyIndex& index() const { return index_; }
  bool has_disk_tier() const { return tier_.has_value(); }

  /// Of a row in memory. Valid until rows are added or widened.
  std::byte* row(std::uint32_t number) const { return memory_.data() + number * row_bytes_; }
  /// Copies a row from either tier.
  void read(std::uint32_t number, std::byte* out) const;

  Index row_bytes() const { return row_bytes_; }
  const std::filesystem::path& disk_folder() const { return tier_->folder; }
  /// Dead ones too.
  Index log_records() const { return log_records_; }
  /// Visits all of them in order, through large reads.
  void scan_log(const std::function<void(Index record, const std::byte* row)>& visit) const;

  /// Starts a round, in which the rows that are pinned, fetched or inserted stay in memory, budget or not.
  void start_round() { ++round_; }
  void pin(std::uint32_t number) {
    residents_[number].round = round_;
    residents_[number].second_chance = true;
  }
  /// Moves rows to disk until `count` more fit the budget. Call it before as many fetches and insertions.
  void make_space(Index count);
  /// Brings the row of a key that is on disk into memory.
  std::uint32_t fetch(std::uint64_t hash);
  /// Adds an absent key. Its row is unset.
  std::uint32_t insert(std::uint64_t hash, std::uint32_t usage);

  /// Frees the row of an entry that is being erased from the index.
  void release(const KeyIndex::Entry& entry);
  /// Takes now the page faults of as much growth as there has been since the last call.
  void touch_ahead() {
    index_.touch_ahead();
    if (!tier_) memory_.touch_ahead(rows_made_ * row_bytes_);
  }

  /// The part of `widen` that can fail. No row may change between the two.
  NewLog prepare_to_widen(std::span<const std::byte> tail);
  /// Appends `tail` to every row.
  void widen(std::span<const std::byte> tail, NewLog prepared);

 private:
  struct Resident {
    std::uint64_t hash;
    std::uint32_t round;  // of the last use; 0 for a free row
    bool second_chance;
  };

  std::uint32_t allocate(std::uint64_t hash);
  void append_to_log(std::span<const std::uint32_t> victims);
  NewLog copy_live_records(std::span<const std::byte> tail) const;
  void adopt(NewLog log);

  KeyIndex index_;
  Index row_bytes_;
  MappedBuffer memory_;
  std::uint32_t rows_made_ = 1;
  std::vector<std::uint32_t> free_rows_;

  std::optional<DiskTier> tier_;
  MappedBuffer resident_memory_;
  Resident* residents_ = nullptr;
  std::uint32_t round_ = 1;
  std::uint32_t clock_hand_ = 0;
  File log_;           // each record is a row
  int log_owner_ = 0;  // the process that may append to it
  Index log_records_ = 0;
  Index dead_records_ = 0;
  std::vector<std::byte> buffer_;
};

}  // namespace shardgrad::detail
