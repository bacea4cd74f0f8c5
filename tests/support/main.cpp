#include "shardgrad/dist/run.h"
#include "support/harness.h"

int main(int argc, char** argv) {
  return shardgrad::run([&](const shardgrad::Communicator& world) {
    GTEST_FLAG_SET(brief, world.rank() != 0);
    testing::InitGoogleMock(&argc, argv);
    shardgrad::test::world() = world;
    const int status = RUN_ALL_TESTS();
    shardgrad::test::world() = {};  // before MPI ends
    return static_cast<int>(world.max(status));
  });
}
