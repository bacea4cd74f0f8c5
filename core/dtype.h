#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace shardgrad {

/// Sizes, offsets, ids and keys.
using Index = std::int64_t;

enum class DType : std::uint8_t { float32, float64, int32, int64 };

std::string_view to_string(DType dtype);
DType parse_dtype(std::string_view name);

constexpr Index size_of(DType dtype) { return dtype == DType::float32 || dtype == DType::int32 ? 4 : 8; }
constexpr bool is_floating(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

template <class T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, std::int32_t> ||
                  std::is_same_v<T, std::int64_t>;

template <Element T>
constexpr DType dtype_of = std::is_same_v<T, float>    ? DType::float32
                           : std::is_same_v<T, double> ? DType::float64
                           : sizeof(T) == 4            ? DType::int32
                                                       : DType::int64;

namespace detail {
[[noreturn]] void fail_not_floating(std::string_view op, DType dtype);
}

/// Calls `body.operator()<T>()` with float or double. `op` is named in the error for any other type.
template <class Body>
decltype(auto) with_floating(std::string_view op, DType dtype, const Body& body) {
  if (dtype == DType::float32) return body.template operator()<float>();
  if (dtype != DType::float64) detail::fail_not_floating(op, dtype);
  return body.template operator()<double>();
}

/// Calls `body.operator()<T>()` with the C++ type of `dtype`.
template <class Body>
decltype(auto) with_type(DType dtype, const Body& body) {
  if (dtype == DType::int32) return body.template operator()<std::int32_t>();
  if (dtype == DType::int64) return body.template operator()<std::int64_t>();
  return with_floating("", dtype, body);
}

}  // namespace shardgrad
