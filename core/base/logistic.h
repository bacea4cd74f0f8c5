#pragma once

#include <cmath>

namespace shardgrad::detail {

// Both take exp of a negative number only, so that neither overflows.

template <class T>
T logistic(T x) {
  const T small = std::exp(-std::abs(x));
  return (x < 0 ? small : T{1}) / (1 + small);
}

template <class T>
T log_loss(T logit, T label) {
  return (logit < 0 ? T{0} : logit) - logit * label + std::log1p(std::exp(-std::abs(logit)));
}

}  // namespace shardgrad::detail
