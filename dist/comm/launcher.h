#pragma once

#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// Whether a launcher started this process to join others through MPI. A lone process skips MPI, whose start
/// takes a third of a second.
bool was_launched();

/// Throws an `InputError` if a launcher started several processes, but MPI has left this one alone. Each
/// would otherwise do all the work, and write over the others' results.
void require_joined(const Communicator& world);

}  // namespace shardgrad::detail
