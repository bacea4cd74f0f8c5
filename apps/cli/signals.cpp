#include "shardgrad/apps/cli/signals.h"

#include <atomic>
#include <csignal>

namespace shardgrad::cli {
namespace {

std::atomic<bool> asked_to_stop = false;

}  // namespace

void catch_stop_signals() {
  for (const int number : {SIGUSR1, SIGTERM, SIGINT}) {
    struct sigaction action{};
    action.sa_handler = [](int) { asked_to_stop = true; };
    action.sa_flags = SA_RESTART | (number == SIGINT ? static_cast<int>(SA_RESETHAND) : 0);
    sigaction(number, &action, nullptr);
  }
  // A file size limit then fails the write, with a message, instead of killing the rank.
  std::signal(SIGXFSZ, SIG_IGN);
}

bool stop_was_signalled() { return asked_to_stop; }

}  // namespace shardgrad::cli
