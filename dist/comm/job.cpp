#include "shardgrad/dist/comm/job.h"

#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include "shardgrad/core/kernels/target.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/comm/cores.h"
#include "shardgrad/dist/comm/group.h"
#include "shardgrad/dist/comm/launcher.h"

namespace shardgrad::detail {
namespace {

std::shared_ptr<Group> copy_of_world() {
  auto group = std::make_shared<Group>();
  MPI_Comm_dup(MPI_COMM_WORLD, &group->handle);
  return group;
}

}  // namespace

Job::Job() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  owns_mpi_ = initialized == 0 && was_launched();
  if (owns_mpi_) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  }
  if (!owns_mpi_ && initialized == 0) return;
  world_ = Communicator(copy_of_world());
  voters_ = copy_of_world();
}

void Job::settle_in() const {
  require_joined(world_);
  if (const char* kernels = std::getenv("SHARDGRAD_KERNELS")) force_target(kernels);
  set_thread_count(survey_cores(world_).threads);
}

std::optional<int> Job::vote(bool raises_hand, Patience patience) const {
  using namespace std::chrono_literals;
  static int lowest = 0;  // MPI may still write to it after a timeout
  lowest = raises_hand ? world_.rank() : world_.size();
  if (!voters_) return lowest;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, &lowest, 1, MPI_INT, MPI_MIN, voters_->handle, &request);
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  for (;; std::this_thread::sleep_for(200us)) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0) return lowest;
    if (patience == Patience::seconds && std::chrono::steady_clock::now() > deadline) return std::nullopt;
  }
}

void Job::abort(int status) const {
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

void Job::leave() {
  if (std::exchange(owns_mpi_, false)) MPI_Finalize();
}

}  // namespace shardgrad::detail
