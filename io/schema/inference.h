#pragma once

#include "shardgrad/io/schema/column_options.h"

namespace shardgrad::detail {

/// Throws for delimited text that no separator cuts into columns.
void require_columns(const Part& part);
/// A schema with only the layout and, unless the format is sparse, the names of the columns.
DataSchema bare_schema(const Part& part);

/// Gives the same schema on every rank, and warns of columns that look useless.
DataSchema infer_schema(const RowSample& sample, const ColumnOptions& options);

/// Checks the labels as inference does, in training data that the schema was not inferred from.
void require_labels(const RowSample& sample, const DataSchema& schema);
/// Warns if evaluation data has one class, which mostly means that it spells its labels in another way.
void warn_of_one_class(const Source& data, const DataSchema& schema);
/// For data that the schema was not inferred from: refuses ids that a float has rounded, and warns of numbers
/// such as 1.234 that may stand for 1234.
void check_numbers_and_ids(const RowSample& sample, const DataSchema& schema);

}  // namespace shardgrad::detail
