#include "shardgrad/core/base/signals.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <utility>

// Null unless Open MPI is linked with UCX, as conda's is.
extern "C" [[gnu::weak]] void ucs_debug_disable_signal(int number);

namespace shardgrad::detail {
namespace {

constexpr std::array kStopSignals = {SIGUSR1, SIGTERM, SIGHUP, SIGINT};

std::atomic<bool> asked_to_stop = false;
std::atomic<const DeleteOnSignal*> innermost_doomed = nullptr;

void (*handler_of(int number))(int) {
  struct sigaction action{};
  sigaction(number, nullptr, &action);
  return action.sa_handler;
}

void install(int number, void (*handler)(int), unsigned flags) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  sigaction(number, &action, nullptr);
}

// UCX takes SIGHUP for its debug log as soon as it is loaded, which hides whether we run under nohup.
void take_hangup_back() {
  static bool is_taken_back = false;
  if (std::exchange(is_taken_back, true) || ucs_debug_disable_signal == nullptr) return;
  if (handler_of(SIGHUP) != SIG_DFL && handler_of(SIGHUP) != SIG_IGN) ucs_debug_disable_signal(SIGHUP);
}

}  // namespace

void catch_stop_signals() {
  take_hangup_back();
  for (const int number : kStopSignals) {
    // Under nohup, a run is meant to outlive its terminal.
    if (number == SIGHUP && handler_of(number) == SIG_IGN) continue;
    install(
        number, [](int) { asked_to_stop = true; }, number == SIGINT ? SA_RESTART | SA_RESETHAND : SA_RESTART);
  }
}

bool stop_was_signalled() { return asked_to_stop; }

DeleteOnSignal::DeleteOnSignal(std::string path) : path_(std::move(path)), outer_(innermost_doomed) {
  innermost_doomed = this;
  take_hangup_back();
  for (const int number : kStopSignals) {
    if (handler_of(number) == SIG_DFL) install(number, delete_all_and_end, SA_RESETHAND);
  }
}

DeleteOnSignal::~DeleteOnSignal() { innermost_doomed = outer_; }

void DeleteOnSignal::delete_all_and_end(int number) {
  for (const DeleteOnSignal* file = innermost_doomed; file != nullptr; file = file->outer_)
    unlink(file->path_.c_str());
  raise(number);
}

}  // namespace shardgrad::detail
