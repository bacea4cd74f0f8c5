#pragma once

#include <vector>

#include "shardgrad/core/dtype.h"

namespace shardgrad::ctr {

/// The flags that describe a network's size, for any model that wants them.
struct Settings {
  Index dim = 16;
  std::vector<Index> hidden{256, 128, 64};
  double dropout = 0;

  /// `inputs`, the hidden widths, and then `outputs` if it is not 0: the sizes of an `Mlp`.
  std::vector<Index> tower(Index inputs, Index outputs = 0) const {
    std::vector<Index> sizes{inputs};
    sizes.insert(sizes.end(), hidden.begin(), hidden.end());
    if (outputs > 0) sizes.push_back(outputs);
    return sizes;
  }
};

}  // namespace shardgrad::ctr
