#pragma once

#include "shardgrad/optim/rule.h"

namespace shardgrad::detail {

/// g = scale g + l2 w, in place: clipping and L2 regularisation, ahead of any rule.
void adjust_gradients(const RowBatch& batch, double scale, double l2);

}  // namespace shardgrad::detail
