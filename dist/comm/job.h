#pragma once

#include <optional>

#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// This process's part in a job. It starts MPI if a launcher started the process and nobody else has done so.
class Job {
 public:
  enum class Patience : std::uint8_t { seconds, endless };

  Job();

  const Communicator& world() const { return world_; }
  /// A collective that chooses the kernels and this rank's share of the cores. Throws if MPI has not joined
  /// the processes that a launcher started.
  void settle_in() const;

  /// A collective apart from those of `world`. Gives the lowest rank that raises its hand, or the number of
  /// ranks; nothing if the others did not come in time.
  std::optional<int> vote(bool raises_hand, Patience patience) const;
  /// Ends all ranks.
  [[noreturn]] void abort(int status) const;
  /// Ends MPI if this started it.
  void leave();

 private:
  bool owns_mpi_ = false;
  Communicator world_;
  std::shared_ptr<Group> voters_;
};

}  // namespace shardgrad::detail
