#pragma once

#include <string_view>
#include <vector>

#include "shardgrad/autograd/tape.h"

namespace shardgrad::detail {

/// Throws unless the splits rise from 0 to `entries`, and any weights are that many values of `dtype`.
void check_bags(std::string_view op, const std::vector<Index>& splits, Index entries, const Var& weights,
                DType dtype);

}  // namespace shardgrad::detail
