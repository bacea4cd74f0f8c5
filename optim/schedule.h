#pragma once

#include <functional>

#include "shardgrad/core/dtype.h"

namespace shardgrad {

/// The factor on all rates for the update that follows `steps_done` others.
using Schedule = std::function<double(Index steps_done)>;

/// Rises in a line to 1 over the first `steps` updates; `then` starts from its own step 0 after them.
Schedule warm_up(Index steps, Schedule then = {});
/// Multiplies by `factor` after every `every` updates.
Schedule step_decay(Index every, double factor);
/// Falls along half a cosine from 1 to `floor` over `steps` updates, and stays there.
Schedule cosine_decay(Index steps, double floor = 0);

}  // namespace shardgrad
