#include "support/harness.h"

#include <csignal>
#include <cstdlib>

namespace shardgrad::test {

Communicator& world() {
  static Communicator ranks;
  return ranks;
}

std::filesystem::path kept_file(const std::string& name) {
  return std::filesystem::path(SHARDGRAD_TESTS_DIR) / name;
}

Scratch::Scratch() {
  std::string path = std::filesystem::temp_directory_path() / "shardgrad-test-XXXXXX";
  world().together([&] {
    if (world().rank() == 0 && mkdtemp(path.data()) == nullptr) fail("cannot make {}", path);
  });
  path_ = world().broadcast(path);
}

Scratch::~Scratch() {
  world().barrier();
  std::error_code ignored;
  if (world().rank() == 0) std::filesystem::remove_all(path_, ignored);
}

FileSizeLimit::FileSizeLimit(rlim_t bytes) {
  std::signal(SIGXFSZ, SIG_IGN);
  getrlimit(RLIMIT_FSIZE, &usual_);
  const rlimit tight{bytes, usual_.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
}

}  // namespace shardgrad::test
