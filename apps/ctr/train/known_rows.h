#pragma once

// Which rows of some data an earlier run has trained on. Windows of a log overlap, and files grow.

#include "shardgrad/apps/ctr/network/model_card.h"

namespace shardgrad::ctr::detail {

/// Local, and the same on every rank.
RowPrints prints_of(const RowSample& sample, const DataSchema& schema);

/// It errs towards calling a row known.
struct KnownRows {
  KnownRows() = default;
  /// A collective that reads all rows once, unless there are no prints.
  KnownRows(const RowSample& sample, const DataSchema& schema, std::span<const RowPrints> prints,
            const Communicator& world);

  bool any() const { return !ranges.empty() || until; }
  bool holds(Index number, std::optional<double> time) const;

  std::vector<RowRange> ranges;  ///< in order, and apart
  std::optional<double> until;   ///< up to which time all rows count as known; infinity for any row
};

}  // namespace shardgrad::ctr::detail
