#pragma once

// What a run takes from another one. All that read a checkpoint are collectives.

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/network/pretrained.h"
#include "shardgrad/io/data/inference.h"

namespace shardgrad::ctr::detail {

struct RunToContinue {
  Checkpoint checkpoint;  ///< behind its model: the best one if it stopped early, and else the newest
  Metadata latest;        ///< the newest one's, whose settings include all changes
};
RunToContinue run_to_continue(const std::filesystem::path& path, const Communicator& world);

/// Weights are of use only if the same value gives the same input as before.
void adopt_encodings(const DataSchema& earlier, const ColumnOptions& options, DataSchema& schema);

CarriedVectors vectors_in(const Checkpoint& warm, const std::vector<std::string>& only);

/// Copies the weights of a warm start, and returns their names.
std::vector<std::string> take_weights(const Checkpoint& warm, const DataSchema& earlier,
                                      const std::vector<std::string>& only, const Network& network);

}  // namespace shardgrad::ctr::detail
