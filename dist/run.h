#pragma once

#include <functional>

#include "shardgrad/dist/communicator.h"

namespace shardgrad {

/// The body of a program's `main`: starts MPI if a launcher started this process, gives each rank its share
/// of the node's cores as threads, runs `body` and returns its exit status.
///
/// If `body` throws on every rank, one message is printed. If it throws on some only, the job is aborted, so
/// no rank hangs. The status is then 2 for an `InputError` and 1 otherwise. It is 1 too if stdout cannot be
/// written, and 2 if a launcher started several processes that MPI did not join.
int run(const std::function<int(const Communicator& world)>& body);

/// For a loop that saves before it ends. Once one is made, SIGUSR1, SIGTERM, SIGHUP and SIGINT only ask the
/// process to stop, and a second SIGINT ends it.
class StopSignals {
 public:
  explicit StopSignals(Communicator world);

  /// A collective: whether any rank has had such a signal.
  bool received() const;

 private:
  Communicator world_;
};

}  // namespace shardgrad
