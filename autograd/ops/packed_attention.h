#pragma once

#include "shardgrad/autograd/tape.h"

namespace shardgrad::detail {

/// Sequences that lie one after another, without padding.
struct PackedSequences {
  std::vector<Index> splits;  ///< from 0 up to the number of entries
  Index heads;
  bool causal;
};

/// softmax(queries · keysᵀ) · values, for each sequence and head. All are [entries, width].
Var packed_attention(const Var& queries, const Var& keys, const Var& values,
                     const PackedSequences& sequences);

}  // namespace shardgrad::detail
