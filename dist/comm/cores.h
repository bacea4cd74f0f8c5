#pragma once

#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

struct Cores {
  int threads;      ///< this rank's share of the cores that it may use
  int unreachable;  ///< cores of this node that the launcher's binding keeps from all of its ranks
};

/// A collective. It weighs the affinity mask, the CPU quota and the other ranks of the node.
Cores survey_cores(const Communicator& world);

}  // namespace shardgrad::detail
