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
#include "shardgrad/core/base/spare_threads.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

struct Threads {
  explicit Threads(int count) : limit(tbb::global_control::max_allowed_parallelism, count), arena(count) {}
  tbb::global_control limit;
  tbb::task_arena arena;
};

std::unique_ptr<Threads> threads;   // none for one thread
thread_local int body_threads = 0;  // 0 outside a loop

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
  explicit LoopScope(Index share) : before_(std::exchange(body_threads, static_cast<int>(share))) {}
  ~LoopScope() { body_threads = before_; }

 private:
  detail::FlushDenormals flushing_;
  int before_;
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

namespace {

void run_on(Index workers, Index count, const std::function<void(Index)>& body) {
  const Index share = std::max<Index>(1, workers / std::max<Index>(1, count));
  if (!threads || count <= 1 || workers == 1) {
    const LoopScope scope(share);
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
    const LoopScope scope(share);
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
  threads->arena.execute(
      [&] { tbb::parallel_for(Index{0}, std::min(count, workers), work, tbb::static_partitioner()); });
  if (error) std::rethrow_exception(error);
}

}  // namespace

void parallel_for(Index count, const std::function<void(Index)>& body) {
  run_on(body_threads > 0 ? 1 : thread_count(), count, body);
}

int detail::threads_of_body() { return std::max(1, body_threads); }

void detail::share_out(Index parts, const std::function<void(Index)>& part) {
  run_on(threads_of_body(), parts, part);
}

}  // namespace shardgrad
