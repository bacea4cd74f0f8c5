#include "shardgrad/core/base/machine.h"

#include <fstream>

#include "support/harness.h"

namespace shardgrad::test {
namespace {

void write(const std::filesystem::path& path, const std::string& text) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

TEST(Machine, FindsLimitsOnAnyGroupAboveTheProcess) {
  const Scratch folder;
  write(folder / "v2/proc/self/cgroup", "0::/slurm/job/step\n");
  write(folder / "v2/sys/fs/cgroup/slurm/job/step/memory.max", "max\n");
  write(folder / "v2/sys/fs/cgroup/slurm/job/memory.max", "6000000\n");
  write(folder / "v2/sys/fs/cgroup/slurm/job/step/cpu.max", "max 100000\n");
  write(folder / "v2/sys/fs/cgroup/slurm/cpu.max", "250000 100000\n");
  EXPECT_EQ(detail::memory_limit(3, folder / "v2").bytes, 2000000);
  EXPECT_THAT(detail::memory_limit(3, folder / "v2").origin, testing::HasSubstr("control group"));
  EXPECT_EQ(detail::quota_cores(folder / "v2"), 2.5);

  write(folder / "v1/proc/self/cgroup", "4:memory:/job\n3:cpuset:/other\n1:cpu,cpuacct:/job\n");
  write(folder / "v1/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000000\n");
  write(folder / "v1/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1\n");
  write(folder / "v1/sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(detail::memory_limit(1, folder / "v1").bytes, 5000000);
  EXPECT_EQ(detail::quota_cores(folder / "v1"), std::nullopt);
}

TEST(Machine, NamesAFolderWithoutRoom) {
  const Scratch folder;
  detail::require_free_space(folder / "", 1, "a byte", "none");
  EXPECT_THAT([&] { detail::require_free_space(folder / "", 1e18, "the model", "set TMPDIR"); },
              FailsWith<InputError>("free", "the model", "set TMPDIR"));
}

}  // namespace
}  // namespace shardgrad::test
