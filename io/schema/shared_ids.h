// Columns that hold another column's ids, and lists that run in parallel.

#pragma once

#include "shardgrad/io/schema/binding.h"

namespace shardgrad::detail {

/// A column, and the one whose ids it holds.
using Sharing = std::pair<std::string, std::string>;

/// Sets `Column::shares`, to the end of any chain. Throws for a circle, or for a column with two owners.
void apply_shares(const std::vector<Sharing>& shares, DataSchema& schema);

/// Sets `Column::lines_up_with` for shared lists that mostly have equal lengths, and warns if some rows do
/// not.
void line_up_lists(const RowSample& sample, DataSchema& schema);

/// Lists that share no ids yet, each with every single-valued column whose ids its tokens seem to be.
std::vector<Sharing> likely_shares(const RowSample& sample, const DataSchema& schema);

}  // namespace shardgrad::detail
