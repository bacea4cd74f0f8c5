// A hand-written loop: matrix factorisation on sharded variables. Run it twice with one folder, on any two
// rank counts, and the second run goes on from the first.
//
//     mpirun -n 3 matrix_factorization runs/mf

#include <cmath>

#include "shardgrad/core/error.h"
#include "shardgrad/dist/layers.h"
#include "shardgrad/dist/lookup.h"
#include "shardgrad/dist/run.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/optim/optimizer.h"
#include "shardgrad/optim/rules.h"

using namespace shardgrad;

constexpr Index kUsers = 500, kItems = 200, kDim = 8, kBatch = 1024, kStepsEachRun = 150;

struct Ratings {
  std::vector<Index> users, items;
  std::vector<float> stars;
};

// This rank's share of a step's batch, drawn from a hidden matrix of rank 3.
Ratings draw_ratings(const Communicator& world, Index step) {
  const Random draws = Random(1).fork(step), tastes(2), traits(3);
  Ratings batch;
  for (Index i = world.rank(); i < kBatch; i += world.size()) {
    const auto user = draws.below(kUsers, i, 0), item = draws.below(kItems, i, 1);
    double stars = 0;
    for (int k = 0; k < 3; ++k) stars += tastes.normal(user, k) * traits.normal(item, k);
    batch.users.push_back(static_cast<Index>(user));
    batch.items.push_back(static_cast<Index>(item));
    batch.stars.push_back(static_cast<float>(stars));
  }
  return batch;
}

int main(int argc, char** argv) {
  return run([&](const Communicator& world) {
    if (argc != 2) fail<InputError>("usage: matrix_factorization CHECKPOINT_FOLDER");
    const std::filesystem::path folder = argv[1];

    const VariableStore store(world, {.seed = 7, .partitioner = fixed_shards(world.size())});
    const Variable users = store.variable("users", {kUsers, kDim}, {.initializer = init::normal(0, 0.1)});
    const Variable items = store.variable("items", {kItems, kDim}, {.initializer = init::normal(0, 0.1)});
    Optimizer optimizer(store, Adam{.rate = 0.02});
    if (std::filesystem::exists(folder)) Checkpoint(folder, world).restore(store);

    double error = 0;
    for (Index i = 0; i < kStepsEachRun; ++i) {
      const Ratings batch = draw_ratings(world, store.step());
      Tape tape;
      const Var tastes = embedding_lookup(users, Tensor::of(batch.users));
      const Var traits = embedding_lookup(items, Tensor::of(batch.items));
      const Var loss = global_mean(world, squared_error(sum(tastes * traits, {1}), Tensor::of(batch.stars)));
      optimizer.minimize(tape, loss);
      error = std::sqrt(sum_over_ranks(world, loss.value().item()));
    }
    save_checkpoint(store, folder);
    if (world.rank() == 0) fmt::print("step {} rmse {:.6f}\n", store.step(), error);
    return 0;
  });
}
