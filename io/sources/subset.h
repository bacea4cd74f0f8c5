#pragma once

// Some of a source's rows, such as those that are held out.

#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// A choice of rows by their numbers. Copies are cheap.
struct RowChoice {
  /// A bit for each row, and before every 512 rows how many are set.
  struct Marks {
    std::vector<std::uint64_t> words;
    std::vector<Index> before;
  };

  Index rows = 0;  ///< of the whole data
  Index count = 0;
  bool tail = false;  ///< the last ones, instead of one from each of `count` equal runs
  /// Moves the choice within each run, so that folds 0 to k - 1 of one row in k hardly overlap.
  Index fold = 0;
  std::shared_ptr<const Marks> marks;  ///< if neither rule gives the rows

  /// A collective that reads all rows once. Threads call `is_chosen` together.
  static RowChoice where(const Source& data, const Communicator& world,
                         const std::function<bool(const Row&)>& is_chosen);

  /// With `marks`.
  static RowChoice of(Index rows, std::span<const RowRange> ranges);

  Index row(Index i) const;
  bool holds(Index number) const;
  /// All but these, which must have `marks`.
  RowChoice others() const;
  /// Training steps through so many rows if these are held out. One from each run leaves its block short.
  Index scanned() const { return tail || marks ? rows - count : rows; }
};

/// A collective that shares pieces of the rows among all ranks and threads. Each starts at a multiple of 64.
void for_each_piece(const Source& data, const Communicator& world,
                    const std::function<void(RowRange)>& visit);

/// The chosen rows, numbered from 0.
class Subset final : public Source {
 public:
  /// The source must outlive it.
  Subset(const Source& whole, RowChoice chosen);

  Index size() const override { return chosen_.count; }
  const std::vector<Part>& parts() const override { return parts_; }
  std::map<std::string, std::uint64_t> column_fingerprints() const override {
    return whole_->column_fingerprints();
  }
  void read(std::span<const RowRange> ranges, RowBuffer& buffer) const override;
  void confirm_reads() const override { whole_->confirm_reads(); }
  void read_ahead(RowRange range) const override;
  Cells cells(const Row& row) const override { return whole_->cells(row); }
  std::string place_of(const Row& row) const override;

 private:
  void add_ranges(RowRange range, std::vector<RowRange>& of_whole) const;

  const Source* whole_;
  RowChoice chosen_;
  std::vector<Part> parts_;  // whose fingerprints also tell choices apart
};

}  // namespace shardgrad::detail
