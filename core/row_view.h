#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

using RowNumbers = std::span<const std::uint32_t>;

/// `width` elements of each row of a table whose rows lie `stride` elements apart.
struct RowView {
  std::byte* base;
  Index stride;
  Index width;
  DType dtype;
  /// Each float32 is stored in two bytes, while `stride` still counts four. Only `gather_rows` and
  /// `store_rows` can use such a view.
  bool is_bf16 = false;

  Index row_bytes() const { return width * size_of(dtype); }
  std::byte* row(Index number) const { return base + number * stride * size_of(dtype); }
  template <class T>
  T* row_as(Index number) const {
    return reinterpret_cast<T*>(base) + number * stride;
  }
};

}  // namespace shardgrad::detail
