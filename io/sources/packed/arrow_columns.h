#pragma once

// Packing the values of Arrow's arrays.

#include "shardgrad/io/sources/packed/c_data.h"
#include "shardgrad/io/sources/packed/packed_source.h"

namespace shardgrad::detail {

/// Adds one row's value.
using ValuePacker = std::function<void(Index row, PackedColumn&)>;

ColumnPacker row_by_row(ValuePacker pack);
inline void pack_nulls(RowRange rows, PackedColumn& packed) { packed.add_nulls(rows.end - rows.begin); }

ColumnType type_of(const ArrowSchema& column);
/// Where pandas keeps the row labels of a frame that was shuffled or filtered.
inline bool is_row_index(std::string_view name) { return name.starts_with("__index_level_"); }

/// For a column that can be read. The array must outlive it.
ValuePacker packer_for(const ArrowSchema& column, const ArrowArray& array);

/// Copies a stream of record batches, which stays its caller's.
Dataset read_arrow_stream(ArrowArrayStream& stream);

}  // namespace shardgrad::detail
