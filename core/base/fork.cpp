#include "shardgrad/core/base/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace shardgrad::detail {
namespace {

std::mutex fork_gate;
std::atomic<int> threads_in_scopes = 0;
thread_local int scope_depth = 0;

// A thread in a scope may be waiting for one at the gate, so the gate opens again between tries.
void close_gate() {
  using namespace std::chrono_literals;
  for (;; std::this_thread::sleep_for(1ms)) {
    fork_gate.lock();
    for (int look = 0; look < 1000; ++look, std::this_thread::sleep_for(50us)) {
      if (threads_in_scopes == (scope_depth > 0 ? 1 : 0)) return;
    }
    fork_gate.unlock();
  }
}

void open_gate() { fork_gate.unlock(); }

[[maybe_unused]] const int kGateIsInstalled = pthread_atfork(close_gate, open_gate, open_gate);

}  // namespace

NoForkScope::NoForkScope() {
  if (scope_depth++ > 0) return;
  const std::scoped_lock lock(fork_gate);
  ++threads_in_scopes;
}

NoForkScope::~NoForkScope() {
  if (--scope_depth == 0) --threads_in_scopes;
}

}  // namespace shardgrad::detail
