#pragma once

#include "shardgrad/io/schema/column_options.h"

namespace shardgrad::detail {

/// The times of the sampled rows, in seconds since 1970.
struct SampledTimes {
  SampledTimes(const RowSample& sample, const DataSchema& schema);

  /// Without the missing ones.
  std::vector<double> sorted(int column) const;

  std::vector<Row> rows;  ///< whose bytes are gone
  std::map<int, std::vector<std::optional<double>>> by_column;
};

/// The sampled rows' own times, sorted. None if the schema has no such column.
std::vector<double> row_times(const RowSample& sample, const DataSchema& schema);
/// Throws unless the rows' own times have a unit. `user` is what needs that.
void require_dates(const DataSchema& schema, std::string_view user);

/// Leaves out a few times long after the others, which are mistakes and not the end of the log.
std::span<const double> without_strays(std::span<const double> sorted);

/// For more training data: warns if its rows' times lie years from the earlier ones, or have lost their
/// hours.
void warn_of_odd_times(const RowSample& sample, const DataSchema& schema);

/// Gives the columns of times their role and their encoding, and chooses the row's own time among them.
void find_times(const RowSample& sample, const ColumnOptions& options, std::span<RoleOrigin> origins,
                DataSchema& schema);

/// Widens what the schema knows to be trained on by the sampled rows that `is_trained` picks by number.
void follow_times(const RowSample& sample, const std::function<bool(Index)>& is_trained, DataSchema& schema);

}  // namespace shardgrad::detail
