#pragma once

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/io/sources/order.h"

namespace shardgrad::ctr::detail {

/// What becomes of the totals that there are already.
enum class EarlierTotals : std::uint8_t {
  dropped,
  kept,
  faded,  ///< so that they stop growing at about eight times the new rows
};

/// One epoch of training rows, with their slices.
struct SlicedRows {
  Batching batching;
  std::function<Examples(Index step, Index block)> examples_of;
  bool is_ordered;  ///< whether a row sees only the slices before its own
};

/// A collective that adds the rows to all statistics of a model, and makes their slices anew. If
/// it is stopped, nothing has changed.
void count_statistics(const Features& features, const SlicedRows& rows, EarlierTotals earlier);

}  // namespace shardgrad::ctr::detail
