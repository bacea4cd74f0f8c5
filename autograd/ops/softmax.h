#pragma once

#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

/// A softmax over the last axis, from which several ops make their values and gradients.
struct Softmax {
  Softmax(std::string_view op, const Tensor& x, const Tensor& mask = {});

  Tensor probabilities;
  /// Both [..., 1]. A probability's logarithm is x - shift - log_total; apart, large logits lose no digits.
  Tensor shifts, log_totals;
};

}  // namespace shardgrad::detail
