#include "shardgrad/dist/run.h"

#include <cerrno>
#include <cstring>

#include "shardgrad/core/base/signals.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/log.h"
#include "shardgrad/dist/comm/call_name.h"
#include "shardgrad/dist/comm/group.h"
#include "shardgrad/dist/comm/job.h"

namespace shardgrad {
namespace {

void flush_results() {
  if (std::fflush(stdout) != 0) fail("cannot write the standard output: {}", std::strerror(errno));
  if (std::ferror(stdout) != 0) fail("cannot write the standard output");
}

}  // namespace

int run(const std::function<int(const Communicator&)>& body) {
  detail::fill_closed_streams();
  detail::MpiJob job;
  const Communicator& world = job.world();
  if (world.rank() != 0) set_warning_handler([](std::string_view) {});

  int status = 0;
  std::optional<detail::Failure> failure;
  try {
    job.settle_in();
    status = body(world);
    flush_results();
  } catch (...) {
    failure = detail::Failure::current();
    status = failure->is_about_input() ? 2 : 1;
  }

  std::fflush(stdout);
  // A rank that has failed waits only so long, since the others may be in a collective that it will never
  // join.
  using enum detail::MpiJob::Patience;
  const std::optional<int> speaker = job.vote(failure.has_value(), failure ? seconds : endless);
  if (failure && speaker.value_or(world.rank()) == world.rank()) {
    detail::say(fmt::format("error{}: {}", speaker ? "" : fmt::format(" on rank {}", world.rank()),
                            failure->message));
  }
  if (!speaker) job.abort(status);
  job.close();
  job.leave();
  return status;
}

StopSignals::StopSignals(Communicator world) : world_(std::move(world)) { detail::catch_stop_signals(); }

bool StopSignals::received() const {
  const detail::CallName call("StopSignals::received");
  return world_.max(detail::stop_was_signalled() ? 1 : 0) > 0;
}

}  // namespace shardgrad
