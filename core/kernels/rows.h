#pragma once

// Kernels that move and add rows. Each element's sum runs in the order of the rows given, on any vector
// width.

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

  Index row_bytes() const { return width * size_of(dtype); }
  std::byte* row(Index number) const { return base + number * stride * size_of(dtype); }
  template <class T>
  T* row_as(Index number) const {
    return reinterpret_cast<T*>(base) + number * stride;
  }
};

/// out[i] = table[rows[i]]
void gather_rows(const RowView& table, RowNumbers rows, std::byte* out);
/// table[rows[i]] += values[i]
void scatter_add_rows(const RowView& table, RowNumbers rows, const std::byte* values);
/// table[to[i]] += table[from[i]]
void fold_rows(const RowView& table, RowNumbers to, RowNumbers from);

/// out[i] = the sum of table[rows[i * group + j]] over j, and its gradient.
void gather_sums(const RowView& table, RowNumbers rows, Index group, std::byte* out);
void scatter_add_sums(const RowView& table, RowNumbers rows, Index group, const std::byte* values);

}  // namespace shardgrad::detail
