#pragma once

#include <vector>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// Recovers the fields of one-hot lines, however their indices are numbered and ordered: for each field, its
/// commonest indices. None if the lines do not have one index of each of so many fields.
std::vector<std::vector<Index>> exclusive_groups(const std::vector<std::vector<Index>>& lines, Index fields);

}  // namespace shardgrad::detail
