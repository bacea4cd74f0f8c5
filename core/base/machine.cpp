#include "shardgrad/core/base/machine.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/error.h"

namespace shardgrad::detail {
namespace {

namespace fs = std::filesystem;

// This process's groups under a controller, and all groups above them, since a limit on any applies. A line
// of /proc/self/cgroup is ID:CONTROLLERS:PATH, with no controllers in version 2.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> groups;
  std::ifstream list(root / "proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(list, id, ':') && std::getline(list, controllers, ':') && std::getline(list, path)) {
    if (!controllers.empty() && std::ranges::count(split(controllers, ','), controller) == 0) continue;
    groups.push_back(root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller));
    for (const fs::path& name : fs::path(path).relative_path()) groups.push_back(groups.back() / name);
  }
  return groups;
}

std::pair<Index, Index> mapped_and_resident_bytes() {
  Index mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return {mapped * sysconf(_SC_PAGESIZE), resident * sysconf(_SC_PAGESIZE)};
}

}  // namespace

MemoryLimit memory_limit(int processes, const fs::path& root) {
  const std::string shared = processes > 1 ? fmt::format(", shared by {} ranks", processes) : "";
  const double machine =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  const auto [mapped, resident] = mapped_and_resident_bytes();
  MemoryLimit least{machine / processes, static_cast<double>(resident), "the machine's memory" + shared};
  const auto consider = [&](double bytes, Index in_use, const std::string& origin) {
    if (bytes < least.bytes) least = {bytes, static_cast<double>(in_use), origin};
  };
  for (const fs::path& group : control_groups(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (double bytes = 0; std::ifstream(group / name) >> bytes)
        consider(bytes / processes, resident, "the control group's limit" + shared);
    }
  }
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0)
      consider(static_cast<double>(limit.rlim_cur), resource == RLIMIT_AS ? mapped : resident,
               "the process's ulimit");
  }
  return least;
}

std::optional<double> quota_cores(const fs::path& root) {
  std::optional<double> least;
  for (const fs::path& group : control_groups(root, "cpu")) {
    double quota = 0, period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) least = std::min(least.value_or(quota / period), quota / period);
  }
  return least;
}

Index resident_bytes() { return mapped_and_resident_bytes().second; }

void require_free_space(const fs::path& folder, double bytes, std::string_view purpose,
                        std::string_view remedy) {
  if (access(folder.c_str(), W_OK) != 0)
    fail<InputError>("cannot write to {}, which is for {}: {}; {}", folder.string(), purpose,
                     std::strerror(errno), remedy);
  std::error_code unknown;
  const fs::space_info space = fs::space(folder, unknown);
  // Some file systems report no size at all.
  if (unknown || space.capacity == 0) return;
  const auto available = static_cast<double>(geteuid() == 0 ? space.free : space.available);
  if (available >= bytes) return;
  fail<NoRoom>("{} has {} free, which is less than the {} for {}; {}", folder.string(),
               short_bytes(available), short_bytes(bytes), purpose, remedy);
}

}  // namespace shardgrad::detail
