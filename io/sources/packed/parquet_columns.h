#pragma once

// Columns of plain texts and integers are most of a click log. They are packed straight from their pages,
// which saves building Arrow's arrays of them.

#include <parquet/column_reader.h>

#include "shardgrad/io/sources/packed/row_packer.h"

namespace shardgrad::detail {

bool is_flat(const parquet::ColumnDescriptor& column, std::string_view arrow_format);

/// For such a column. It must be asked for its rows in order.
ColumnPacker flat_packer(std::shared_ptr<parquet::ColumnReader> column);

}  // namespace shardgrad::detail
