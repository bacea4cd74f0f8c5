// A new optimizer is one struct: its settings, its named slots, and an update of one row. The same rule then
// serves dense weights and tables, and its slots go into checkpoints.
//
//     mpirun -n 2 custom_optimizer

#include <cmath>

#include "shardgrad/dist/layers.h"
#include "shardgrad/dist/lookup.h"
#include "shardgrad/dist/run.h"
#include "shardgrad/optim/optimizer.h"

using namespace shardgrad;

struct RmsProp {
  double rate = 0.01;
  double decay = 0.9;

  static std::vector<Slot> slots() { return {{"mean_square"}}; }

  template <class T>
  void update(const UpdateStep& step, const RowUpdate<T>& row) const {
    for (std::size_t i = 0; i < row.weights.size(); ++i) {
      const double gradient = row.gradient[i];
      const double mean_square = decay * row.slots[0][i] + (1 - decay) * gradient * gradient;
      row.slots[0][i] = static_cast<T>(mean_square);
      row.weights[i] -= static_cast<T>(step.rate * gradient / (std::sqrt(mean_square) + 1e-8));
    }
  }
};

int main() {
  return run([](const Communicator& world) {
    const VariableStore store(world);
    const DynamicVariable table = store.dynamic_variable("table", 1, {.initializer = 0});
    Optimizer optimizer(store, RmsProp{.rate = 0.05}, {.schedule = cosine_decay(200)});

    // Each rank teaches the table that its own key is worth its rank plus one.
    const Tensor key = Tensor::of<Index>({world.rank()}), worth = Tensor::full({1, 1}, world.rank() + 1);
    for (int step = 0; step < 200; ++step) {
      Tape tape;
      optimizer.minimize(tape, global_mean(world, squared_error(embedding_lookup(table, key), worth)));
    }
    fmt::print("key {} is worth {:.2f}\n", world.rank(), table.sparse_read(key).item());
    return 0;
  });
}
