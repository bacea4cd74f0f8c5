#pragma once

#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {

enum class ScatterOp : std::uint8_t { update, add, sub, mul, div, min, max };

/// to[i] = op(to[i], from[i * step])
void combine_values(ScatterOp op, DType dtype, std::byte* to, const std::byte* from, Index count,
                    Index step = 1);

/// Writes into rows: entry `i` puts `values[i]` at element `offsets[i]` of row `ids[i]`.
struct Entries {
  Tensor ids;      ///< [n], checked ids of the table that stores the rows
  Tensor offsets;  ///< [n] int64
  Tensor values;   ///< [n, any width]
};

/// Whole rows of `table` as entries. Throws if types, shapes or ids do not fit.
Entries entries_of(const Table& table, const IndexedSlices& slices);

/// A collective: what all ranks have for the rows that this one stores, in rank order and then as given.
std::vector<Entries> deliver(const Table& table, const Entries& entries);

/// A collective that applies the entries that `make_entries` gives on each rank; that may throw.
void scatter(Table& table, ScatterOp op, const std::function<Entries()>& make_entries);

}  // namespace shardgrad::detail
