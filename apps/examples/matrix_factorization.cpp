// A hand-written loop on the block step: matrix factorisation on sharded variables, with the same bits on any
// number of ranks and threads. Run it twice with one folder, and the second run goes on from the first.
//
//     mpirun -n 3 matrix_factorization runs/mf
#include <cmath>

#include "shardgrad/dist/run.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/optim/block_step.h"

using namespace shardgrad;

constexpr Index kUsers = 500, kItems = 200, kDim = 8, kStepsEachRun = 150;
constexpr BatchShape kBatch{.blocks = 8, .block_size = 128};

struct Ratings {
  Tensor users, items, stars;

  Index size() const { return stars.size(); }
};

// One block, drawn from a hidden matrix of rank 3.
Ratings draw_ratings(const Random& draws) {
  const Random tastes(2), traits(3);
  std::vector<Index> users, items;
  std::vector<float> stars;
  for (Index i = 0; i < kBatch.block_size; ++i) {
    const auto user = draws.below(kUsers, i, 0), item = draws.below(kItems, i, 1);
    double rating = 0;
    for (int k = 0; k < 3; ++k) rating += tastes.normal(user, k) * traits.normal(item, k);
    users.push_back(static_cast<Index>(user));
    items.push_back(static_cast<Index>(item));
    stars.push_back(static_cast<float>(rating));
  }
  return {Tensor::of(users), Tensor::of(items), Tensor::of(stars)};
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

    BlockStep step(store);
    const auto read = [&](Index block, const Declaration& ids) {
      Ratings ratings = draw_ratings(step.random(store.step(), block));
      ids.add(users, ratings.users);
      ids.add(items, ratings.items);
      return ratings;
    };
    const auto loss = [&](const Ratings& ratings) {
      const Var tastes = embedding_lookup(users, ratings.users);
      const Var traits = embedding_lookup(items, ratings.items);
      return squared_error(sum(tastes * traits, {1}), ratings.stars);
    };
    StepResult last;
    for (Index i = 0; i < kStepsEachRun; ++i) last = step.train(step.prepare(kBatch, read), optimizer, loss);

    save_checkpoint(store, folder);
    if (world.rank() == 0) fmt::print("step {} rmse {:.6f}\n", store.step(), std::sqrt(last.mean_loss()));
    return 0;
  });
}
