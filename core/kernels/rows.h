#pragma once

// Kernels that move and add rows. Each element's sum runs in the order of the rows given, on any vector
// width.

#include "shardgrad/core/row_view.h"

namespace shardgrad::detail {

/// out[i] = table[rows[i]]
void gather_rows(const RowView& table, RowNumbers rows, std::byte* out);
/// table[rows[i]] = values[i], rounded to nearest in a table of bfloat16
void store_rows(const RowView& table, RowNumbers rows, const std::byte* values);
/// The same into bfloat16, but a value is first raised by 16 random bits and then cut off. A row takes half
/// as many words of `noise` as it has values, rounded up.
void store_rows_at_random(const RowView& table, RowNumbers rows, const float* values,
                          const std::uint32_t* noise);
/// table[rows[i]] += values[i]
void scatter_add_rows(const RowView& table, RowNumbers rows, const std::byte* values);
/// table[to[i]] += table[from[i]]
void reduce_rows(const RowView& table, RowNumbers to, RowNumbers from);

/// out[i] = the sum of table[rows[i * group + j]] over j, and its gradient.
void gather_sums(const RowView& table, RowNumbers rows, Index group, std::byte* out);
void scatter_add_sums(const RowView& table, RowNumbers rows, Index group, const std::byte* values);

}  // namespace shardgrad::detail
