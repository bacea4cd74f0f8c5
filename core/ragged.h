#pragma once

#include <vector>

#include "shardgrad/core/tensor.h"

namespace shardgrad {

/// Bags of ids, of any lengths: bag `i` holds `ids[splits[i]]` up to `ids[splits[i + 1]]`.
struct Ragged {
  Tensor ids;                    ///< [entries], int32 or int64
  std::vector<Index> splits{0};  ///< [bags + 1], rising from 0 to the number of entries

  static Ragged of(const std::vector<std::vector<Index>>& bags) {
    Ragged ragged;
    std::vector<Index> ids;
    for (const std::vector<Index>& bag : bags) {
      ids.insert(ids.end(), bag.begin(), bag.end());
      ragged.splits.push_back(std::ssize(ids));
    }
    ragged.ids = Tensor::of(ids);
    return ragged;
  }

  Index bags() const { return std::ssize(splits) - 1; }
};

}  // namespace shardgrad
