#include "shardgrad/core/dtype.h"

#include <array>

#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {
constexpr std::array<std::string_view, 4> kNames = {"float32", "float64", "int32", "int64"};
}

std::string_view to_string(DType dtype) { return kNames.at(static_cast<std::size_t>(dtype)); }

DType parse_dtype(std::string_view name) {
  for (std::size_t i = 0; i < kNames.size(); ++i) {
    if (kNames[i] == name) return static_cast<DType>(i);
  }
  fail("unknown type '{}'; the types are float32, float64, int32 and int64", name);
}

void detail::fail_not_floating(std::string_view op, DType dtype) {
  fail("{}: needs float32 or float64, not {}", op, to_string(dtype));
}

}  // namespace shardgrad
