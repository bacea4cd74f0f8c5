#include "shardgrad/dist/comm/job.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <thread>
#include <utility>

#include <sched.h>
#include <unistd.h>

#include <numeric>
#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/core/base/machine.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/target.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/comm/group.h"

namespace shardgrad::detail {
namespace {

struct Launcher {
  const char* size_variable;
  const char* remedy;
};

// The innermost first: under mpirun in a Slurm job, the step is that of mpirun's own daemons.
constexpr std::array kLaunchers = {
    Launcher{"OMPI_COMM_WORLD_SIZE", "Start it with the mpirun of the Open MPI that it was built with"},
    Launcher{"PMI_SIZE",
             "Start it with the mpirun of the Open MPI that it was built with, or under Slurm with srun "
             "--mpi=pmix"},
    Launcher{"SLURM_STEP_NUM_TASKS", "Start it with srun --mpi=pmix, or with mpirun"},
};

// A lone process skips MPI, whose start takes a third of a second.
bool was_launched() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMIX_RANK") != nullptr ||
         std::getenv("PMI_RANK") != nullptr;
}

// Processes that MPI has left alone would each do all the work, and write over the others' results.
void require_joined(const Communicator& world) {
  if (world.size() > 1) return;
  for (const Launcher& launcher : kLaunchers) {
    const char* size = std::getenv(launcher.size_variable);
    if (size == nullptr) continue;
    if (std::strtol(size, nullptr, 10) <= 1) return;
    fail<InputError>(
        "this process was started as one of {} ({}), but MPI has not joined it to the others. {}; or set "
        "SHARDGRAD_ALONE=1 to run each process by itself on purpose",
        size, launcher.size_variable, launcher.remedy);
  }
}

std::shared_ptr<Group> copy_of_world() {
  auto group = std::make_shared<Group>();
  MPI_Comm_dup(MPI_COMM_WORLD, &group->handle);
  // A host such as mpi4py has MPI return its errors, which nothing here would look at.
  MPI_Comm_set_errhandler(group->handle, MPI_ERRORS_ARE_FATAL);
  return group;
}

}  // namespace

bool is_alone_on_purpose() {
  const char* value = std::getenv("SHARDGRAD_ALONE");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

std::optional<std::pair<int, int>> place_in_running_mpi() {
  int initialized = 0, finalized = 0, rank = 0, ranks = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  if (initialized == 0 || finalized != 0) return std::nullopt;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  return std::pair(rank, ranks);
}

MpiJob::MpiJob(bool is_alone) : is_alone_(is_alone) {
  if (is_alone) return;
  int initialized = 0;
  MPI_Initialized(&initialized);
  owns_mpi_ = initialized == 0 && was_launched();
  if (owns_mpi_) {
    // Python may call from any thread, though from one at a time.
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  }
  const std::optional<std::pair<int, int>> place = place_in_running_mpi();
  if (!place || place->second == 1) return;
  const std::shared_ptr<Group> group = copy_of_world();
  voters_ = copy_of_world();
  reports_ = copy_of_world();
  const auto members = std::make_shared<std::vector<int>>(place->second);
  std::iota(members->begin(), members->end(), 0);
  group->members = voters_->members = members;
  group->watch = voters_->watch = std::make_shared<CallWatch>(reports_->handle);
  world_ = Communicator(group);
  seed_plain_tapes(Random().fork(world_.rank()));
}

void MpiJob::settle_in() const {
  if (!is_alone_) require_joined(world_);
  if (const char* kernels = std::getenv("SHARDGRAD_KERNELS")) force_target(kernels);
  set_thread_count(survey_cores(world_).threads);
}

std::optional<int> MpiJob::vote(bool raises_hand, Patience patience) const {
  using namespace std::chrono_literals;
  static int lowest = 0;  // MPI may still write to it after a timeout
  lowest = raises_hand ? world_.rank() : world_.size();
  if (!voters_) return lowest;
  voters_->watch->enter(voters_->members, CallWatch::kEnded);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, &lowest, 1, MPI_INT, MPI_MIN, voters_->handle, &request);
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  for (;; std::this_thread::sleep_for(200us)) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0) return lowest;
    if (patience == Patience::endless) {
      voters_->watch->look_around();
    } else if (std::chrono::steady_clock::now() > deadline) {
      return std::nullopt;
    }
  }
}

void MpiJob::abort(int status) const {
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

void MpiJob::before_mpi_ends(void (*hook)()) {
  // MPI_Finalize first deletes the attributes of MPI_COMM_SELF.
  const auto call = [](MPI_Comm /*self*/, int /*key*/, void* function, void* /*state*/) {
    reinterpret_cast<void (*)()>(function)();
    return int{MPI_SUCCESS};
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, reinterpret_cast<void*>(hook));
}

void MpiJob::close() const {
  if (voters_) voters_->watch->close();
}

void MpiJob::leave() {
  if (std::exchange(owns_mpi_, false) && place_in_running_mpi()) MPI_Finalize();
}

Cores survey_cores(const Communicator& world) {
  const Communicator node = world.node();
  cpu_set_t mine{}, launcher{};
  sched_getaffinity(0, sizeof mine, &mine);
  sched_getaffinity(getppid(), sizeof launcher, &launcher);

  std::vector<Index> users(CPU_SETSIZE);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) users[cpu] = CPU_ISSET(cpu, &mine) ? 1 : 0;
  node.sum(users);

  double share = 0;
  int reached = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mine)) share += 1 / static_cast<double>(users[cpu]);
    reached += users[cpu] > 0 ? 1 : 0;
  }
  const auto quota = static_cast<int>(std::ceil(quota_cores().value_or(CPU_SETSIZE)));
  return {.threads = std::max(1, std::min(static_cast<int>(share + 1e-6), quota / node.size())),
          .unreachable = std::max(0, std::min(CPU_COUNT(&launcher), quota) - reached)};
}

}  // namespace shardgrad::detail
