#pragma once

// Rows in 8 bits. A value is a whole number from -127 to 127 times its row's scale.

#include <cmath>
#include <cstring>

#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

/// Returns the scales of float32 [rows, width]. That of a row which is not finite is not finite either.
inline Tensor quantize(const Tensor& rows, std::vector<std::int8_t>& levels) {
  const Index width = rows.shape()[1];
  Tensor scales = Tensor::empty({rows.shape()[0]});
  for (Index r = 0; r < scales.size(); ++r) {
    const std::span<const float> row = rows.span<float>().subspan(r * width, width);
    float largest = 0;
    for (const float value : row) largest = std::isnan(value) ? value : std::max(largest, std::abs(value));
    const float scale = scales.data<float>()[r] = largest / 127;
    for (const float value : row)
      levels.push_back(std::isnormal(scale) ? static_cast<std::int8_t>(std::lround(value / scale)) : 0);
  }
  return scales;
}

inline void dequantize(const std::byte* levels, const std::byte* scales, Index rows, Index width,
                       float* out) {
  for (Index row = 0; row < rows; ++row) {
    float scale = 0;
    std::memcpy(&scale, scales + row * sizeof scale, sizeof scale);
    for (Index i = 0; i < width; ++i)
      *out++ = scale * static_cast<float>(static_cast<std::int8_t>(*levels++));
  }
}

}  // namespace shardgrad::detail
