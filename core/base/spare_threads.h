#pragma once

// Threads that a `parallel_for` with few bodies leaves idle can help those bodies with their large ops.

#include <functional>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// How many threads this body has, its own included; 1 outside a loop.
int threads_of_body();

/// `parallel_for` on those. The parts must not use the tape.
void share_out(Index parts, const std::function<void(Index)>& part);

}  // namespace shardgrad::detail
