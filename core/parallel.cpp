#include "shardgrad/core/parallel.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <tuple>

#include "shardgrad/core/base/denormals.h"
#include "shardgrad/core/base/fork.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

struct Threads {
  explicit Threads(int count) : limit(tbb::global_control::max_allowed_parallelism, count), arena(count) {}
  tbb::global_control limit;
  tbb::task_arena arena;
};

std::unique_ptr<Threads> threads;  // none for one thread
thread_local bool inside_loop = false;

// oneTBB's workers do not exist in a forked child, and its locks may be held, so that child has one thread.
std::atomic<bool> has_started_workers = false;
bool has_lost_workers = false;
[[maybe_unused]] const int kForgetsWorkers = pthread_atfork(nullptr, nullptr, [] {
  has_lost_workers = has_started_workers;
  if (has_lost_workers) std::ignore = threads.release();
});

// Set around every body, since oneTBB's workers otherwise keep the mode in which their arena started.
class LoopScope {
 public:
  ~LoopScope() { inside_loop = was_inside_; }

 private:
  detail::FlushDenormals flushing_;
  bool was_inside_ = std::exchange(inside_loop, true);
};

}  // namespace

int thread_count() { return threads ? threads->arena.max_concurrency() : 1; }

void set_thread_count(int count) {
  if (count < 1) fail("the thread count must be at least 1, not {}", count);
  if (count == thread_count() || has_lost_workers) return;
  const detail::NoForkScope no_fork;
  threads.reset();
  if (count > 1) threads = std::make_unique<Threads>(count);
}

void parallel_for(Index count, const std::function<void(Index)>& body) {
  if (!threads || count <= 1 || inside_loop) {
    const LoopScope scope;
    std::exception_ptr first_error;
    for (Index i = 0; i < count; ++i) {
      try {
        body(i);
      } catch (...) {
        if (!first_error) first_error = std::current_exception();
      }
    }
    if (first_error) std::rethrow_exception(first_error);
    return;
  }
  std::mutex mutex;
  std::exception_ptr error;
  Index error_index = count;
  std::atomic<Index> next = 0;
  const auto work = [&](Index /*worker*/) {
    const LoopScope scope;
    for (Index i = next++; i < count; i = next++) {
      try {
        // A body that waits on oneTBB itself must not be handed another body, with another tape.
        tbb::this_task_arena::isolate([&] { body(i); });
      } catch (...) {
        const std::scoped_lock lock(mutex);
        if (i < error_index) {
          error_index = i;
          error = std::current_exception();
        }
      }
    }
  };
  has_started_workers = true;
  threads->arena.execute([&] {
    tbb::parallel_for(Index{0}, std::min<Index>(count, thread_count()), work, tbb::static_partitioner());
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace shardgrad
