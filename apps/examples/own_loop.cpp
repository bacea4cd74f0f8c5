// A loop of your own on the trainer's parts: its reader, metrics, checkpoints and stop signals. It has the
// same bits on any number of ranks, and goes on from its newest checkpoint.
//
//     mpirun -n 2 own_loop clicks.csv runs/loop 3

#include "shardgrad/apps/ctr/reader.h"
#include "shardgrad/core/error.h"
#include "shardgrad/dist/run.h"
#include "shardgrad/dist/running_state.h"
#include "shardgrad/io/checkpoint_series.h"

using namespace shardgrad;
using namespace shardgrad::ctr;

struct Normalised {
  Embedding vectors;
  Dense hidden;
  BatchNorm norm;
  Dense head;

  Normalised(const Scope& vars, const Schema& schema)
      : vectors(vars / "embedding", schema.categorical()),
        hidden(vars / "hidden", vectors.width() + schema.numeric_width(), 32, {.bias = false}),
        norm(vars / "norm", 32),
        head(vars / "head", 32, 1) {}

  Var operator()(const Block& x) const {
    return head(silu(norm(hidden(concat({vectors.flat(x), x.numeric()}, 1)))));
  }
};

Scores validate(const Reader& reader, BlockStep& step, const Normalised& model, const Communicator& world) {
  Metrics metrics(Task::binary);
  reader.scan(step, {}, [&](const PreparedBatch<Block>& batch) {
    const std::vector<Var> logits = step.evaluate(batch, model);
    for (std::size_t b = 0; b < logits.size(); ++b) {
      if (logits[b].defined()) metrics.add(logits[b].value(), batch.blocks()[b].labels());
    }
  });
  return metrics.finish(world);
}

int main(int argc, char** argv) {
  return run([&](const Communicator& world) {
    if (argc != 4) fail<InputError>("usage: own_loop DATA CHECKPOINT_FOLDER EPOCHS");
    const StopSignals signals(world);
    const CheckpointSeries checkpoints(argv[2], world);
    Metadata saved;
    checkpoints.use_newest([&](const Checkpoint& newest) { saved = newest.metadata(); });

    TrainConfig config;
    config.validation.holdout = 0.1;
    const VariableStore store(world);
    Reader reader(store, Dataset::files({argv[1]}), config, saved);
    const Normalised model(store, reader.schema());
    Optimizer optimizer(store, Adagrad{.rate = 0.03, .initial_accumulator = 1e-3});
    checkpoints.restore_newest(store);

    BlockStep step(store);
    const auto loss = [&](const Block& x) {
      return sigmoid_cross_entropy(model(x), x.labels(), x.weights());
    };
    while (store.step() < std::stoi(argv[3]) * reader.steps_per_epoch()) {
      step.train(reader.batch(step), optimizer, loss);
      const bool must_stop = signals.received();
      if (must_stop || store.step() % reader.steps_per_epoch() == 0)
        checkpoints.save(store, {.metadata = reader.metadata()});
      if (must_stop) return 75;
    }
    const Scores scores = validate(reader, step, model, world);
    const std::string digest = store.digest();
    if (world.rank() == 0) fmt::print("auc {:.6f} digest {}\n", scores.auc.value_or(0), digest);
    return 0;
  });
}
