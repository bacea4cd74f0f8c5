#pragma once

// Packing the values of Arrow's arrays.

#include "shardgrad/io/sources/packed/c_data.h"
#include "shardgrad/io/sources/packed/packed_source.h"

namespace shardgrad::detail {

ColumnType type_of(const ArrowSchema& column);
/// Where pandas keeps the row labels of a frame that was shuffled or filtered.
inline bool is_row_index(std::string_view name) { return name.starts_with("__index_level_"); }

/// The column must be of a type that can be read, and the array must outlive the packer.
ValuePacker packer_for(const ArrowSchema& column, const ArrowArray& array);

/// Copies a stream of record batches, which stays its caller's.
Dataset read_arrow_stream(ArrowArrayStream& stream);

}  // namespace shardgrad::detail
