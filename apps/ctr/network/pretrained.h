#pragma once

// Preparing and watching a network's dynamic tables. All functions are collectives.

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/dist/table/dynamic_table.h"

namespace shardgrad::ctr::detail {

/// The shapes, by field, of pretrained tables that a warm start brings along; their files are not read.
using CarriedVectors = std::map<std::string, Shape>;

/// Of the fields of --init-embedding.
VectorWidths read_vector_widths(const TrainFlags& flags, const CarriedVectors& carried,
                                const Communicator& communicator);

/// Loads those of frozen fields, or of the others, and reports the share of the data's ids that they cover.
/// Returns the number of their keys.
Index load_pretrained(const TrainFlags& flags, const CarriedVectors& carried, const Network& network,
                      const Dataset& data, bool frozen);

/// Empties the tables that grow, and shares --max-keys and --table-memory out by their numbers of fields.
void limit_growth(const TrainFlags& flags, const Network& network, Index frozen_keys);

struct TableTotals {
  Index keys = 0;
  TableCounts counts;
};
TableTotals table_totals(const VariableStore& store);

}  // namespace shardgrad::ctr::detail
