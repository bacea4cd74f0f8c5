#pragma once

#include <optional>

#include "shardgrad/core/rows/count_sketch.h"
#include "shardgrad/core/rows/row_store.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {

/// A dynamic variable. Each stripe owns a range of sectors, and keeps a row's weights and slots together.
class DynamicTable final : public Table {
 public:
  DynamicTable(Description description, DynamicOptions options);

  const DynamicOptions& options() const { return options_; }
  /// This rank must own the keys that these are given.
  std::vector<std::uint32_t> present(std::span<const Index> keys) const;  ///< 0 for an absent one
  void erase(std::span<const Index> keys);
  /// Forgets rows and counts, and keeps the slots.
  void clear();

  RowView column(int stripe, std::size_t column) const override;
  Tensor checked_ids(const Tensor& ids) const override;
  void route(std::span<const Index> ids, std::uint32_t* destinations) const override;
  void find(int stripe, Request& request, Access access) override;
  void make_room(std::span<Request> requests) override;
  void create(int stripe, Request& request) override;
  bool counts_occurrences() const override { return has_admission() || ranks_by_frequency(); }
  bool has_bf16_rows() const override { return options_.precision == Precision::bf16; }
  bool is_bounded() const override { return options_.limits.max_keys > 0; }
  std::vector<Range> local_ranges() const override;
  bool knows_changes_since(std::uint32_t revision) const override {
    return !evicts() && rebuilt_in_ < revision;
  }
  std::vector<Range> changed_ranges(std::uint32_t since) const override;
  void for_each_piece(const PieceScan& scan, const std::function<void(const Piece&)>& visit) const override;
  Usage usage() const override;
  Index sketch_bytes() const override { return has_admission() ? CountSketch::kSectorBytes : 0; }
  std::span<std::byte> sketch_of(const Range& sector) const override;
  TableCounts local_counts() const override;
  Index local_size() const override;
  void reserve(const Range& sector) override;
  void load(const Piece& piece) override;
  void replace(const Piece& piece) override;
  void finish_loading(UsageIs usage) override;
  void reset() override;

 private:
  static constexpr std::size_t kPrefetchAhead = kFarAhead / 2;

  struct alignas(64) Stripe {
    RowStore rows;
    std::optional<CountSketch> sketch;
    TableCounts counts;
    Index step = -1;                            // of the last access that was not a read
    std::vector<std::uint64_t> used_this_step;  // when usage is a count, and so does not tell
    std::vector<std::uint64_t> hashes;          // of the request in hand
    std::vector<KeyIndex::Entry*> entries;      // of these
    std::vector<std::uint32_t> on_disk;         // positions in it
    bool counts_as_use = false;
  };

  bool evicts() const { return options_.limits.max_keys > 0 || options_.limits.ttl_steps > 0; }
  // Whether `Entry::usage` counts uses. Otherwise it is one more than the step of the last one, so that a row
  // can be older than step 0; or, in a table that never evicts, the revision in which the row last changed.
  bool ranks_by_frequency() const {
    return options_.limits.max_keys > 0 && options_.limits.eviction == Eviction::least_frequent;
  }
  bool has_admission() const { return options_.limits.min_count > 1; }

  void add_column() override;
  // What `Entry::usage` holds beyond the usage of a `Piece`.
  std::int32_t usage_offset() const { return ranks_by_frequency() ? 0 : 1; }
  Index destination_of(Index sector) const {
    return first_destination_ + (sector * destinations_ >> kSectorBits);
  }
  std::size_t local_stripe(Index sector) const { return destination_of(sector) % about.context->stripes; }
  Index column_offset(std::size_t column) const;
  Index row_bytes() const { return column_offset(slots_.size() + 1) * size_of(about.dtype); }
  void write_default_row(int stripe) const;
  // Each entry's `row` counts from `first_row`.
  Piece piece_of(std::span<const KeyIndex::Entry> entries, std::byte* first_row, std::size_t columns) const;
  // Whether the uses of this step were counted before, in an attempt that failed.
  bool repeats_step() const { return about.context->repeated_step == about.context->step; }
  void start_step(Stripe& stripe) const;
  void note_use(Stripe& stripe, const Request& request, std::size_t position, std::uint32_t& usage) const;
  void admit(Stripe& stripe, Request& request) const;
  void fill_new_rows(Stripe& stripe, Request& request) const;
  void guess_usage();
  void settle_usage();
  void evict(Index needed, bool in_step);
  /// Reports a lack of memory or disk in `work` through `cannot_grow`.
  void as_growth(const std::function<void()>& work) const;
  std::string cannot_grow(std::string_view cause) const;

  DynamicOptions options_;
  Random random_;
  Index first_destination_;
  Index destinations_;
  std::vector<Stripe> stripes_;
  std::uint32_t rebuilt_in_ = 0;  // the last revision that took keys away or added a slot
};

}  // namespace shardgrad::detail
