// The interpreter as one rank of a job.
//
// Ranks vote before each call that they make together, and once more when the interpreter ends. A rank that
// has ended thus turns the others' next call into an error, where they would have waited for ever.

#include "shardgrad/dist/comm/job.h"

#include <mutex>

#include "shardgrad/apps/python/bridge.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::python {
namespace {

using detail::MpiJob;
using enum MpiJob::Patience;

std::recursive_mutex turns;
std::optional<MpiJob> job;
std::optional<int> ended_rank;

// joblib and others that run a process on each core say so this way.
void heed_thread_limit() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  if (const int limit = text == nullptr ? 0 : std::atoi(text); limit > 0)
    set_thread_count(std::min(limit, thread_count()));
}

// A collective. Every rank imports the module, but only some may go on to use it.
std::pair<int, int> join_job() {
  if (!job) {
    MpiJob joining;
    joining.settle_in();
    heed_thread_limit();
    job = joining;
  }
  return {job->world().rank(), job->world().size()};
}

void call_together(const std::function<void(const Communicator&)>& work) {
  const Communicator& world = job->world();
  if (const int lowest = ended_rank ? *ended_rank : *job->vote(false, endless); lowest < world.size()) {
    ended_rank = lowest;
    fail("rank {} has ended without making this call, which all ranks must make", lowest);
  }
  try {
    work(world);
  } catch (const std::exception& error) {
    if (job->vote(true, seconds)) throw;
    detail::say(fmt::format("error on rank {}: {}", world.rank(), error.what()));
    job->abort(1);
  }
  job->vote(false, endless);
}

void leave_job() {
  if (!job) return;
  if (!ended_rank && job->world().size() > 1) ended_rank = job->vote(true, endless);
  job->leave();
}

}  // namespace

void call_library(Ranks ranks, Listener& listener, const std::function<void(const Communicator&)>& work) {
  try {
    const py::gil_scoped_release release;
    const std::scoped_lock lock(turns);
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
  const py::call_guard<py::gil_scoped_release> released;
  module.def("join", join_job, released);
  module.def("broadcast", [](std::string text) {
    Listener nobody{py::none()};
    call_library(Ranks::all, nobody, [&](const Communicator& world) { text = world.broadcast(text); });
    return py::bytes(text);
  });
  module.def("leave", leave_job, released);
}

}  // namespace shardgrad::python
