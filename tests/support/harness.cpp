#include "support/harness.h"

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

}  // namespace shardgrad::test
