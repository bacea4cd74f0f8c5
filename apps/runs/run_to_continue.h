#pragma once

#include "shardgrad/io/checkpoint.h"

namespace shardgrad::detail {

struct RunToContinue {
  Checkpoint checkpoint;  ///< behind its model: the best one if it stopped early, and else the newest
  Metadata latest;        ///< the newest one's, whose settings include all changes
};

/// A collective. `best_step_of` gives -1 if there is none, and throws for a run that this trainer cannot
/// take.
RunToContinue run_to_continue(const std::filesystem::path& path, const Communicator& world,
                              const std::function<Index(const Metadata&)>& best_step_of);

}  // namespace shardgrad::detail
