#pragma once

#include <type_traits>

namespace shardgrad::detail {

/// x / y, where the least integer over -1 wraps instead of ending the process. An integer `y` is not zero.
template <class T>
T divide(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    if (y == -1) return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(x));
  }
  return x / y;
}

}  // namespace shardgrad::detail
