#include "shardgrad/core/base/signals.h"

#include <dlfcn.h>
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

}  // namespace

void take_signals_back_from_ucx() {
  const auto library_of = [](auto* function) {
    Dl_info found{};
    return dladdr(reinterpret_cast<void*>(function), &found) != 0 ? found.dli_fbase : nullptr;
  };
  if (ucs_debug_disable_signal == nullptr) return;
  for (int number = 1; number < SIGRTMIN; ++number) {
    if (library_of(handler_of(number)) == library_of(ucs_debug_disable_signal))
      ucs_debug_disable_signal(number);
  }
}

void catch_stop_signals() {
  take_signals_back_from_ucx();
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
  take_signals_back_from_ucx();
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
