#pragma once

#include "shardgrad/core/random.h"
#include "shardgrad/io/encode/encoder.h"
#include "shardgrad/io/sources/subset.h"

namespace shardgrad::detail {

/// Where the rows of each group lie, so that a block can take whole groups. Groups count in the order of
/// their first rows. Every rank holds 16 bytes for each run of neighbouring rows.
///
/// A block still asks for a range of places among the rows, and gets the same share of the groups. So steps
/// and blocks are as many as without groups, and a block's size varies.
class RowGroups {
 public:
  static constexpr Index kMostRows = 100'000;

  /// A collective that reads all rows. The encoder has a `group`, and must outlive it.
  RowGroups(const Encoder& encoder, const Communicator& world);

  Index size() const { return std::ssize(starts_) - 1; }
  /// The most rows that so many places stand for.
  Index most_rows(Index places) const { return (group_at(places) + 1) * largest_; }

  /// The rows of the groups that are chosen, by their number and their first row.
  RowChoice where(const std::function<bool(Index group, Index first_row)>& is_chosen) const;

  /// The rows are valid until the next call on this thread.
  std::span<Row> read(RowRange places, const std::optional<Random>& shuffle = {}) const;
  /// With `group_splits`.
  Examples encode(std::span<const Row> rows) const;

 private:
  Index group_at(Index place) const;

  const Encoder* encoder_;
  std::vector<RowRange> runs_;
  std::vector<Index> starts_;  // among them
  Index largest_ = 0;
};

}  // namespace shardgrad::detail
