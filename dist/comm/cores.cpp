#include "shardgrad/dist/comm/cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "shardgrad/core/base/machine.h"

namespace shardgrad::detail {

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
