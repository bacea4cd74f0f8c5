#include "shardgrad/dist/run.h"

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "shardgrad/core/base/signals.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/target.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/comm/cores.h"
#include "shardgrad/dist/comm/group.h"
#include "shardgrad/dist/comm/launcher.h"

namespace shardgrad {
namespace {

using namespace std::chrono_literals;

std::shared_ptr<detail::Group> copy_of_world() {
  auto group = std::make_shared<detail::Group>();
  MPI_Comm_dup(MPI_COMM_WORLD, &group->handle);
  return group;
}

void flush_results() {
  if (std::fflush(stdout) != 0) fail("cannot write the standard output: {}", std::strerror(errno));
  if (std::ferror(stdout) != 0) fail("cannot write the standard output");
}

// Every rank joins the vote as it ends. One that has failed waits only so long, since the others may be in a
// collective that it will never join. Returns the lowest rank that failed, or nothing if time ran out.
std::optional<int> vote(const detail::Group& group, const Communicator& world, bool failed) {
  static int lowest = 0;  // MPI may still write to it after a timeout
  lowest = failed ? world.rank() : world.size();
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, &lowest, 1, MPI_INT, MPI_MIN, group.handle, &request);
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  for (;; std::this_thread::sleep_for(200us)) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0) return lowest;
    if (failed && std::chrono::steady_clock::now() > deadline) return std::nullopt;
  }
}

}  // namespace

int run(const std::function<int(const Communicator&)>& body) {
  detail::fill_closed_streams();
  int initialized = 0;
  MPI_Initialized(&initialized);
  const bool owns_mpi = initialized == 0 && detail::was_launched();
  if (owns_mpi) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  }
  const bool has_mpi = owns_mpi || initialized != 0;
  const Communicator world = has_mpi ? Communicator(copy_of_world()) : Communicator();
  const std::shared_ptr<detail::Group> ending = has_mpi ? copy_of_world() : nullptr;
  if (world.rank() != 0) set_warning_handler([](std::string_view) {});

  int status = 0;
  std::optional<detail::Failure> failure;
  try {
    detail::require_joined(world);
    if (const char* kernels = std::getenv("SHARDGRAD_KERNELS")) detail::force_target(kernels);
    set_thread_count(detail::survey_cores(world).threads);
    status = body(world);
    flush_results();
  } catch (...) {
    failure = detail::Failure::current();
    status = failure->kind == detail::Failure::Kind::input ? 2 : 1;
  }

  std::fflush(stdout);
  const std::optional<int> speaker = ending ? vote(*ending, world, failure.has_value()) : 0;
  if (failure && speaker.value_or(world.rank()) == world.rank()) {
    detail::say(fmt::format("error{}: {}", speaker ? "" : fmt::format(" on rank {}", world.rank()),
                            failure->message));
  }
  if (!speaker) MPI_Abort(MPI_COMM_WORLD, status);
  if (owns_mpi) MPI_Finalize();
  return status;
}

StopSignals::StopSignals(Communicator world) : world_(std::move(world)) { detail::catch_stop_signals(); }

bool StopSignals::received() const { return world_.max(detail::stop_was_signalled() ? 1 : 0) > 0; }

}  // namespace shardgrad
