#include "shardgrad/apps/ctr/config/defaults.h"

#include <bit>

namespace shardgrad::ctr::detail {
namespace {

// A tenth of the rows, but no more than tell models apart well enough.
constexpr double kHoldoutShare = 0.1;
constexpr double kMostHeldOut = 200'000;
constexpr Index kValidationsPerEpoch = 4;
// Early stopping on tiny data still ends.
constexpr Index kMostEpochs = 200;
constexpr double kDenseAccumulator = 0.01;

double usual_rate(const std::string& rule) {
  if (rule == "adam" || rule == "adamw") return 0.001;
  return rule == "sgd" ? 0.1 : rule == "momentum" || rule == "nesterov" ? 0.01 : 0.03;
}

Rule make_rule(const TrainFlags& flags, const std::string& name, double rate, double accumulator) {
  if (name == "sgd") return Sgd{rate};
  if (name == "momentum" || name == "nesterov") return Momentum{rate, flags.momentum, name == "nesterov"};
  if (name == "adagrad") return Adagrad{rate, accumulator};
  if (name == "rowwise_adagrad") return RowwiseAdagrad{rate, accumulator};
  if (name == "adamw") return AdamW{rate, flags.weight_decay};
  if (name == "ftrl") return Ftrl{rate, accumulator, flags.l1};
  return Adam{rate};
}

// Adam moves a row as far for one sighting as for a thousand, and a tower then learns rare ids by heart.
// Adagrad from an accumulator of a few examples' worth moves a row by its evidence, in a third less memory.
void derive_optimizer(TrainFlags& flags, bool is_shallow) {
  // Every example adds to a dense weight's gradient. From next to nothing, the first steps would move all of
  // a tower's weights by the whole rate at once, and silence most of its units for good.
  if (!flags.has("initial-accumulator"))
    flags.derive("dense-initial-accumulator", flags.dense_initial_accumulator, kDenseAccumulator);
  // Gradients are means over the batch. Without a tower to amplify them, rows have to move further.
  const double examples_worth = (is_shallow ? 1 : 4) / static_cast<double>(flags.batch_size);
  flags.derive("initial-accumulator", flags.initial_accumulator, examples_worth * examples_worth);

  const bool mixes_rules = !flags.has("optimizer") && !flags.has("dense-optimizer");
  flags.derive("optimizer", flags.optimizer, "adagrad");
  flags.derive("lr", flags.lr, usual_rate(flags.optimizer) * (is_shallow ? 2 : 1));
  if (mixes_rules) {
    flags.derive("dense-optimizer", flags.dense_optimizer, "adam");
    flags.derive("dense-lr", flags.dense_lr, flags.lr / (is_shallow ? 5 : 50));
  } else if (flags.has("dense-optimizer") && flags.dense_optimizer != flags.optimizer) {
    flags.derive("dense-lr", flags.dense_lr, usual_rate(flags.dense_optimizer));
  }
}

}  // namespace

Holdout holdout_of(const TrainFlags& flags, Index records) {
  const Index count =
      flags.holdout > 0 ? std::max<Index>(1, std::llround(flags.holdout * static_cast<double>(records))) : 0;
  if (count >= records)
    fail<InputError>("{} rows are too few to hold some out for validation; give --eval, --epochs or --steps",
                     records);
  return {records, count, flags.holdout_by == "tail"};
}

Batching batching_of(const TrainFlags& flags, Index records) {
  return {holdout_of(flags, records).scanned(), flags.batch_size,
          std::min(flags.block_size, flags.batch_size)};
}

Index total_steps(const TrainFlags& flags, const Batching& batching) {
  const Index by_epochs =
      std::min(flags.has("epochs") ? flags.epochs : kMostEpochs, INT64_MAX / batching.steps()) *
      batching.steps();
  return !flags.has("steps")   ? by_epochs
         : flags.has("epochs") ? std::min(by_epochs, flags.steps)
                               : flags.steps;
}

void derive_defaults(TrainFlags& flags, Index records, const DataSchema& schema, bool is_shallow) {
  if (flags.stops_early() && flags.eval.empty())
    flags.derive("holdout", flags.holdout,
                 std::min(kHoldoutShare, kMostHeldOut / static_cast<double>(records)));
  // At least a hundred or so steps an epoch, in batches no larger than still pay off in speed.
  flags.derive("batch-size", flags.batch_size,
               std::clamp<Index>(static_cast<Index>(std::bit_floor(static_cast<std::size_t>(records / 128))),
                                 64, 4096));
  // Each block costs a pass over the dense weights, and holds a gradient of them.
  flags.derive("block-size", flags.block_size,
               std::max(std::clamp<Index>(flags.batch_size / 16, 64, 256), flags.batch_size / 64));
  derive_optimizer(flags, is_shallow);

  const Batching batching = batching_of(flags, records);
  const Index epoch = batching.steps();
  if (flags.stops_early())
    flags.derive("eval-every", flags.eval_every, (epoch + kValidationsPerEpoch - 1) / kValidationsPerEpoch);
  flags.derive("log-every", flags.log_every, epoch >= 1000 ? 100 : epoch >= 20 ? 10 : 1);
  if (flags.schedule == "step") flags.derive("schedule-steps", flags.schedule_steps, epoch);
  if (flags.schedule == "cosine") {
    if (flags.stops_early() && !flags.has("schedule-steps"))
      fail<InputError>("--schedule cosine needs a length: give --epochs, --steps or --schedule-steps");
    flags.derive("schedule-steps", flags.schedule_steps,
                 std::max<Index>(1, total_steps(flags, batching) - flags.warmup_steps));
  }
  if (flags.tables == "sharded") {
    const Inputs inputs(schema);
    flags.derive(
        "rows", flags.rows,
        std::clamp<Index>(records * std::ssize(inputs.fields) + 4 * records * std::ssize(inputs.lists), 1024,
                          Index{1} << 22));
  }
}

Optimizer make_optimizer(const TrainFlags& flags, const VariableStore& store) {
  const Schedule decay = flags.schedule == "cosine" ? cosine_decay(flags.schedule_steps)
                         : flags.schedule == "step" ? step_decay(flags.schedule_steps, 0.5)
                                                    : Schedule();
  const Rule dense = make_rule(
      flags, flags.has("dense-optimizer") ? flags.dense_optimizer : flags.optimizer,
      flags.has("dense-lr") ? flags.dense_lr : flags.lr,
      flags.has("dense-initial-accumulator") ? flags.dense_initial_accumulator : flags.initial_accumulator);
  return Optimizer(store, make_rule(flags, flags.optimizer, flags.lr, flags.initial_accumulator),
                   {.schedule = warm_up(flags.warmup_steps, decay),
                    .clip_norm = flags.clip_norm,
                    .l2 = flags.l2,
                    .groups = {{&AnyVariable::is_replicated, dense, flags.dense_l2}}});
}

}  // namespace shardgrad::ctr::detail
