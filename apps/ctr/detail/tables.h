#pragma once

// Preparing and watching a network's dynamic tables. All functions are collectives.

#include "shardgrad/apps/ctr/detail/network.h"
#include "shardgrad/dist/detail/dynamic_table.h"

namespace shardgrad::ctr::detail {

/// From the files of --init-embedding.
VectorWidths read_vector_widths(const TrainFlags& flags, const Communicator& communicator);

/// Loads those of frozen fields, or of the others, and reports the share of the data's ids that they cover.
/// Returns the number of keys loaded.
Index load_pretrained(const TrainFlags& flags, const Network& network, const Dataset& data, bool frozen);

/// Gives the tables that grow their shares of --max-keys and --table-memory, by their numbers of fields. It
/// empties them.
void limit_growth(const TrainFlags& flags, const Network& network, Index frozen_keys);

struct TableTotals {
  Index keys = 0;
  TableCounts counts;
};
TableTotals table_totals(const VariableStore& store);

}  // namespace shardgrad::ctr::detail
