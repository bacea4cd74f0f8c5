#pragma once

#include <optional>

#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// Whether SHARDGRAD_ALONE is set.
bool is_alone_on_purpose();

/// This process's rank and the number of ranks, if MPI is running. No collective.
std::optional<std::pair<int, int>> place_in_running_mpi();

/// This process's part in a job. It starts MPI if a launcher started the process and nobody else has done so.
class MpiJob {
 public:
  enum class Patience : std::uint8_t { seconds, endless };

  /// With `is_alone`, it leaves MPI untouched.
  explicit MpiJob(bool is_alone = is_alone_on_purpose());

  const Communicator& world() const { return world_; }
  /// A collective that chooses the kernels and this rank's share of the cores. Throws if MPI has not joined
  /// the processes that a launcher started.
  void settle_in() const;

  /// A collective apart from those of `world`. Gives the lowest rank that raises its hand, or the number of
  /// ranks; nothing if the others did not come in time.
  std::optional<int> vote(bool raises_hand, Patience patience) const;
  /// Ends all ranks.
  [[noreturn]] void abort(int status) const;
  /// Has `hook` called as MPI begins to end, whoever ends it.
  static void before_mpi_ends(void (*hook)());
  /// After the last vote, on all ranks.
  void close() const;
  /// Ends MPI if this started it.
  void leave();

 private:
  bool is_alone_, owns_mpi_ = false;
  Communicator world_;
  std::shared_ptr<Group> voters_, reports_;
};

struct Cores {
  int threads;      ///< this rank's share of the cores that it may use
  int unreachable;  ///< cores of this node that the launcher's binding keeps from all of its ranks
};

/// A collective. It weighs the affinity mask, the CPU quota and the other ranks of the node.
Cores survey_cores(const Communicator& world);

}  // namespace shardgrad::detail
