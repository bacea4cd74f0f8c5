// Makes one large sharded variable, trains some of its rows, and prints each rank's peak memory.
// Usage: mpirun -n 3 build/benchmarks/sharded_memory [GIGABYTES]
// The status is 1 if a rank needs more than its share and 200 MB.

#include <sys/resource.h>

#include <cstdlib>

#include "shardgrad/dist/run.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad {
namespace {

constexpr Index kWidth = 64, kRowBytes = kWidth * sizeof(float);
constexpr Index kBatch = 4096, kSteps = 20;
constexpr Index kMostOverheadBytes = 200'000'000;

void train(const VariableStore& store, const Variable& table) {
  Optimizer optimizer(store, Sgd{0.1});
  const Random random(store.communicator().rank());
  for (Index step = 0; step < kSteps; ++step) {
    std::vector<Index> ids(kBatch);
    for (Index i = 0; i < kBatch; ++i) ids[i] = static_cast<Index>(random.below(table.shape()[0], step, i));
    Tape tape;
    optimizer.minimize(tape, square(embedding_lookup(table, Tensor::of(ids))));
  }
}

Index peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

int measure(const Communicator& world, double gigabytes) {
  if (!(gigabytes >= 0.001 && gigabytes <= 1e6))
    fail<InputError>("usage: sharded_memory [GIGABYTES], 6 by default");
  const Index rows = static_cast<Index>(gigabytes * 1e9) / kRowBytes, share = rows * kRowBytes / world.size();
  const VariableStore store(world);
  train(store, store.variable("table", {rows, kWidth},
                              {.initializer = "uniform", .partitioner = fixed_shards(world.size())}));

  const std::vector<std::vector<Index>> peaks = world.all_gather(std::vector{peak_bytes()});
  for (int rank = 0; rank < world.size() && world.rank() == 0; ++rank) {
    fmt::print("rank {}: a share of {} MB, and a peak of {} MB\n", rank, share / 1'000'000,
               peaks[rank][0] / 1'000'000);
  }
  return world.max(peak_bytes()) <= share + kMostOverheadBytes ? 0 : 1;
}

}  // namespace
}  // namespace shardgrad

int main(int argc, char** argv) {
  return shardgrad::run([&](const shardgrad::Communicator& world) {
    return shardgrad::measure(world, argc > 1 ? std::strtod(argv[1], nullptr) : 6);
  });
}
