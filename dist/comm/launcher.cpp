#include "shardgrad/dist/comm/launcher.h"

#include <array>
#include <cstdlib>

#include "shardgrad/core/error.h"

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

bool is_alone_on_purpose() {
  const char* value = std::getenv("SHARDGRAD_ALONE");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

}  // namespace

bool was_launched() {
  const bool can_join = std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr ||
                        std::getenv("PMIX_RANK") != nullptr || std::getenv("PMI_RANK") != nullptr;
  return can_join && !is_alone_on_purpose();
}

void require_joined(const Communicator& world) {
  if (world.size() > 1 || is_alone_on_purpose()) return;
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

}  // namespace shardgrad::detail
