#pragma once

#include "shardgrad/apps/runs/job.h"

namespace shardgrad::detail {

/// A run that is ready for its next step.
struct StartedRun {
  Start start;
  RunState state;
  Index new_changes = 0;   ///< the last of the state's, which its checkpoint does not hold yet
  bool ends_here = false;  ///< it was resumed with a length that it has already reached
};

// All are collectives.

/// Finds what the run starts from, completes the settings, and has the job open its data and build its
/// network.
StartedRun start_run(Job& job, const JobSettings& settings, RunFolder& folder, const Communicator& world);

/// Without the engine's state.
Record record_of(Job& job, const JobSettings& settings);

}  // namespace shardgrad::detail
