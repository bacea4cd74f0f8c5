#pragma once

#include "shardgrad/apps/ctr/block.h"
#include "shardgrad/apps/ctr/schema.h"

namespace shardgrad::ctr {

/// Gives each numeric feature as up to `pieces` inputs: itself, and others that each rise from -1/2 to 1/2
/// between two of its quantiles (Gorishniy et al., 2022). A dense layer can then bend wherever the data is.
/// After all pieces come flags for the missing values.
class PiecewiseLinear {
 public:
  PiecewiseLinear(const Schema& schema, Index pieces);

  /// [examples, width]
  Tensor operator()(const Block& x) const;

  Index width() const { return std::ssize(inputs_) + std::ssize(may_be_missing_); }

 private:
  // For each piece.
  std::vector<Index> inputs_;
  std::vector<float> middles_, slopes_, lows_, highs_;
  std::vector<Index> may_be_missing_;
};

}  // namespace shardgrad::ctr
