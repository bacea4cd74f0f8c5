#pragma once

// What a run takes from another one. All that read a checkpoint are collectives.

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/network/pretrained.h"
#include "shardgrad/apps/ctr/train/fit.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::ctr::detail {

/// For people: which columns have the roles that they had.
std::string roles_taken(const DataSchema& earlier, const DataSchema& schema);
/// Of those that became features without being named.
void warn_of_new_columns(const DataSchema& earlier, const ColumnOptions& options, const DataSchema& schema);

/// A new run's checks, for data that a continued run reads with an older schema. Local.
void check_next_day(const RowSample& sample, const DataSchema& schema);
/// Nothing if the run did not validate, or has no model.
std::optional<Fit> own_fit_of(const std::filesystem::path& run, const Communicator& world);

CarriedVectors vectors_in(const Checkpoint& warm, const std::vector<std::string>& only);

/// Copies the weights of a warm start, and returns their names.
std::vector<std::string> take_weights(const Checkpoint& warm, const DataSchema& earlier,
                                      const std::vector<std::string>& only, const Network& network);

}  // namespace shardgrad::ctr::detail
