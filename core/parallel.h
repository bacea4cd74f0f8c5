#pragma once

#include <functional>

#include "shardgrad/core/dtype.h"

namespace shardgrad {

/// The threads of this process, the caller included; 1 until set. Set it before making a variable store.
int thread_count();
void set_thread_count(int threads);

/// Runs `body(0)` to `body(count - 1)` on oneTBB's threads, with denormal numbers flushed to zero on each.
/// If bodies throw, the others still run, and the exception of the lowest index is rethrown.
/// A nested call runs on the calling thread.
void parallel_for(Index count, const std::function<void(Index)>& body);

namespace detail {

/// The same for bodies that are worth a thread only `kTogether` at a time, as those of a microsecond are by
/// the dozen.
template <Index kTogether = 16, class Body>
void parallel_for_small(Index count, const Body& body) {
  parallel_for((count + kTogether - 1) / kTogether, [&](Index task) {
    for (Index i = task * kTogether; i < count && i < (task + 1) * kTogether; ++i) body(i);
  });
}

}  // namespace detail

}  // namespace shardgrad
