// The interpreter as one rank of a job, and as a host whose threads, forks and exit the library must survive.
//
// Importing joins no job; the first call that needs the other ranks does. Ranks vote before each call that
// they make together, and once more when MPI ends. A rank that has ended thus turns the others' next call
// into an error, where they would have waited for ever.

#include "shardgrad/dist/comm/job.h"

#include <pthread.h>

#include <mutex>
#include <thread>

#include "shardgrad/apps/python/bridge.h"
#include "shardgrad/core/base/signals.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::python {
namespace {

using detail::MpiJob;
using enum MpiJob::Patience;

// A forked child starts with a new one, and leaves its parent's as it is.
struct Process {
  bool is_alone;
  std::recursive_mutex turns;
  std::optional<MpiJob> job;
  std::optional<int> ended_rank;
  bool has_left_job = false;
  std::vector<std::string>
      holds;                   // this rank's entries in FOLDER/holds/, for each folder that the ranks share
  std::atomic<int> calls = 0;  // under way, on all threads
  std::atomic<std::thread::id> ending_thread;
};

Process* process = nullptr;

// joblib and others that run a process on each core say so by OMP_NUM_THREADS.
void limit_threads(int most) {
  const char* text = std::getenv("OMP_NUM_THREADS");
  if (const int limit = text == nullptr ? 0 : std::atoi(text); limit > 0) most = std::min(most, limit);
  set_thread_count(std::clamp(most, 1, thread_count()));
}

// Until the ranks have surveyed their cores together, the launcher tells how many share this node.
void settle_in_alone() {
  MpiJob(true).settle_in();
  const char* neighbours = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  limit_threads(static_cast<int>(std::thread::hardware_concurrency()) /
                (neighbours == nullptr ? 1 : std::max(1, std::atoi(neighbours))));
}

// The last rank to let go deletes a folder. A script may end MPI itself and go on, so no barrier can tell.
void release_shared_folders() {
  for (const std::filesystem::path hold : std::exchange(process->holds, {})) {
    std::error_code ignored;
    std::filesystem::remove(hold, ignored);
    if (std::filesystem::remove(hold.parent_path(), ignored))
      std::filesystem::remove_all(hold.parent_path().parent_path(), ignored);
  }
}

void leave_job() {
  if (!process->job) return;
  if (!process->ended_rank) process->ended_rank = process->job->vote(true, endless);
  process->job->close();
  process->has_left_job = true;
  release_shared_folders();
}

const MpiJob& joined_job() {
  if (!process->job) {
    const MpiJob joining(process->is_alone);
    joining.settle_in();
    limit_threads(thread_count());
    process->job = joining;
    if (joining.world().size() > 1) MpiJob::before_mpi_ends(leave_job);
  }
  return *process->job;
}

// This process's rank, and the number of ranks. If the script runs MPI itself, that needs no other rank.
std::pair<int, int> place_in_job() {
  if (!process->job && !process->is_alone) {
    if (const auto place = detail::place_in_running_mpi()) return *place;
  }
  const std::scoped_lock lock(process->turns);
  return {joined_job().world().rank(), joined_job().world().size()};
}

void call_together(const std::function<void(const Communicator&)>& work) {
  const MpiJob& job = joined_job();
  const Communicator& world = job.world();
  if (process->has_left_job) fail("MPI has been finalized, so the ranks cannot make this call together");
  if (const int lowest = process->ended_rank ? *process->ended_rank : *job.vote(false, endless);
      lowest < world.size()) {
    process->ended_rank = lowest;
    fail("rank {} has ended without making this call, which all ranks must make", lowest);
  }
  try {
    work(world);
  } catch (const std::exception& error) {
    if (job.vote(true, seconds)) throw;
    detail::say(fmt::format("error on rank {}: {}", world.rank(), error.what()));
    job.abort(1);
  }
  job.vote(false, endless);
}

// Stops the calls of daemon threads, and waits for them. The host's MPI is for the host to end or abort.
void end_process(std::vector<std::string> holds) {
  process->ending_thread = std::this_thread::get_id();
  const py::gil_scoped_release release;
  while (process->calls > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  process->holds = std::move(holds);
  if (process->has_left_job) release_shared_folders();
  if (process->job) process->job->leave();
}

// The interpreter would end such a thread by unwinding it through our frames, which aborts the process.
void sleep_if_left_behind() {
  if (!is_left_behind()) return;
  PyEval_SaveThread();
  for (;;) pause();
}

}  // namespace

bool is_left_behind() {
  const std::thread::id ending = process->ending_thread;
  return ending != std::thread::id() && ending != std::this_thread::get_id();
}

CallUnderWay::CallUnderWay() {
  sleep_if_left_behind();
  ++process->calls;
}

CallUnderWay::~CallUnderWay() {
  --process->calls;
  sleep_if_left_behind();
}

void call_library(Ranks ranks, Listener& listener, const std::function<void(const Communicator&)>& work) {
  const CallUnderWay call;
  try {
    const py::gil_scoped_release release;
    const std::scoped_lock lock(process->turns);
    if (ranks == Ranks::all) {
      call_together(work);
    } else {
      work(Communicator());
    }
  } catch (...) {
    listener.raise_pending();
    throw;
  }
  listener.raise_pending();
}

void bind_job(py::module_& module) {
  detail::take_signals_back_from_ucx();
  process = new Process{detail::is_alone_on_purpose()};
  pthread_atfork(nullptr, nullptr, [] { process = new Process{true}; });
  settle_in_alone();
  module.def("place", [] {
    if (process->job) return std::pair(process->job->world().rank(), process->job->world().size());
    const CallUnderWay call;
    const py::gil_scoped_release release;
    return place_in_job();
  });
  module.def("broadcast", [](std::string text) {
    Listener nobody{py::none()};
    call_library(Ranks::all, nobody, [&](const Communicator& world) { text = world.broadcast(text); });
    return py::bytes(text);
  });
  module.def("end", end_process);
}

}  // namespace shardgrad::python
