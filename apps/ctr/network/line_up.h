#pragma once

#include "shardgrad/apps/ctr/network/features.h"

namespace shardgrad::ctr::detail {

/// The places of parallel lists, lined up at their ends. A place at which all have a gap is left out.
///
///     items       a  b  _  d        places  0 1 2
///     categories     y  _  w                a b d
///                                           _ y w
struct LinedUp {
  std::vector<Index> splits{0};  ///< each example's first place, and the end
  Tensor examples;               ///< [places]
  /// For each group, [places, its lists]: a position among the group's ids, or their number for none.
  std::vector<Tensor> entries;
};

LinedUp line_up(const Examples& examples, const std::vector<const FieldGroup*>& groups);

}  // namespace shardgrad::ctr::detail
