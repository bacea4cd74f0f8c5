#pragma once

// Tensors as bytes, for the collectives that are not on the fast path.

#include <cstring>
#include <vector>

#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

using Bytes = std::vector<std::byte>;

inline void append_tensor(Bytes& message, const Tensor& tensor) {
  const auto shape = std::as_bytes(std::span(&tensor.shape(), 1));
  message.insert(message.end(), shape.begin(), shape.end());
  message.push_back(static_cast<std::byte>(tensor.dtype()));
  message.insert(message.end(), tensor.bytes(), tensor.bytes() + tensor.byte_size());
}

/// The tensors of some ranks' messages, in order.
inline std::vector<Tensor> read_tensors(const std::vector<Bytes>& messages) {
  std::vector<Tensor> tensors;
  for (const Bytes& message : messages) {
    for (const std::byte* at = message.data(); at < message.data() + message.size();) {
      Shape shape;
      std::memcpy(&shape, at, sizeof shape);
      Tensor& tensor = tensors.emplace_back(Tensor::empty(shape, static_cast<DType>(at[sizeof shape])));
      at += sizeof shape + 1;
      std::memcpy(tensor.bytes(), at, tensor.byte_size());
      at += tensor.byte_size();
    }
  }
  return tensors;
}

}  // namespace shardgrad::detail
