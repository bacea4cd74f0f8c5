#include "shardgrad/apps/ctr/config/settle.h"

#include <bit>
#include <cmath>

#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kValidationsPerEpoch = 4;
// Early stopping on tiny data still ends.
constexpr Index kMostEpochs = 200;
constexpr double kDenseAccumulator = 0.01;

double usual_rate(RuleName rule) {
  if (rule == RuleName::adam || rule == RuleName::adamw) return 0.001;
  if (rule == RuleName::momentum || rule == RuleName::nesterov) return 0.01;
  return rule == RuleName::sgd ? 0.1 : 0.03;
}

void derive_batch(TrainConfig::Training& training, Index rows) {
  unless_set(training.batch_size, usual_batch_size(rows));
  // Each block costs a pass over the dense weights.
  const Index batch = *training.batch_size;
  unless_set(training.block_size, std::max(std::clamp<Index>(batch / 16, 64, 256), batch / 256));
}

// Adam moves a row as far for one sighting as for a thousand, and a tower then learns rare ids by heart.
// Adagrad from an accumulator of a few examples' worth moves a row by its evidence, in a third less memory.
void derive_optimizer(TrainConfig::Training& training, const RunFacts& facts) {
  const bool is_shallow = facts.traits().is_shallow;
  // Every example adds to a dense weight's gradient. From next to nothing, the first steps would move all of
  // a tower's weights by the whole rate at once, and silence most of its units for good.
  if (!training.initial_accumulator) unless_set(training.dense_initial_accumulator, kDenseAccumulator);
  // Gradients are means over the batch. Without a tower to amplify them, rows have to move further.
  // Small data is passed many times, and each pass shows the same rare ids again.
  constexpr Index kRowsForFewPasses = 500'000;
  const bool repeats_rows = facts.traits().damps_rare_ids && facts.rows < kRowsForFewPasses;
  const double examples_worth = (is_shallow     ? 1
                                 : repeats_rows ? 8
                                                : 4) /
                                static_cast<double>(*training.batch_size);
  // A row that is only ever multiplied by other small vectors gets gradients as much smaller. It would then
  // hardly have moved by the time that early stopping gives up.
  constexpr double kProductGradient = 0.01;
  unless_set(training.initial_accumulator,
             std::pow(examples_worth * (facts.traits().only_multiplies_ids ? kProductGradient : 1), 2));

  const bool mixes_rules = !training.optimizer && !training.dense_optimizer;
  unless_set(training.optimizer, RuleName::adagrad);
  const bool derives_rate = !training.lr;
  unless_set(training.lr, usual_rate(*training.optimizer) * (is_shallow ? 2 : 1));
  if (mixes_rules) {
    training.dense_optimizer = RuleName::adam;
    unless_set(training.dense_lr, *training.lr / (is_shallow ? 5 : 50));
  } else if (training.dense_optimizer && training.dense_optimizer != training.optimizer) {
    unless_set(training.dense_lr, usual_rate(*training.dense_optimizer));
  }
  // All fields' steps add up in the output, and in a factorisation machine those of all their pairs too.
  constexpr double kUsualFields = 40;
  const auto fields = static_cast<double>(Inputs(*facts.schema).fields.size());
  if (derives_rate && facts.traits().has_linear_weights && fields > kUsualFields) {
    unless_set(training.dense_lr, *training.lr);
    *training.lr *= kUsualFields / fields * std::sqrt(kUsualFields / fields);
  }
}

// For the rules that do not scale gradients. A row gets only its examples' share of a batch's gradient, so
// the tables need a multiple of the rule's usual rate:
//
//                               tables                   other weights
//     with linear weights       160 / max(fields, 16)    1       since all fields' steps add up in the output
//     without                   50                       2
//
// A squared error bends eight times as much as a log loss, and so takes an eighth of both.
void derive_plain_rates(TrainConfig::Training& training, const RunFacts& facts) {
  const Inputs inputs(*facts.schema);
  const auto fields = static_cast<double>(inputs.fields.size() + inputs.lists.size());
  const auto [for_tables, for_others] =
      facts.traits().has_linear_weights ? std::pair(160 / std::max(fields, 16.0), 1.0) : std::pair(50.0, 2.0);
  const bool has_real_target =
      std::ranges::count(facts.schema->targets, Task::regression, &TargetSpec::task) > 0;
  const double rate = usual_rate(*training.optimizer) / (has_real_target ? 8 : 1);
  training.lr = rate * for_tables;
  unless_set(training.dense_lr, rate * for_others);
}

// For a built-in model with one optimizer that is named without a rate, since no one rate suits both kinds of
// weight. Adam needs no such help.
void derive_rates(TrainConfig& config, const RunFacts& facts) {
  TrainConfig::Training& training = config.training;
  if (facts.model == nullptr || !training.optimizer || training.lr || training.dense_optimizer) return;
  const RuleName rule = *training.optimizer;
  if (rule == RuleName::sgd || rule == RuleName::momentum || rule == RuleName::nesterov) {
    derive_plain_rates(training, facts);
  } else if (rule != RuleName::adam && rule != RuleName::adamw && !facts.traits().is_shallow) {
    unless_set(training.dense_lr, 0.01);
    if (!training.initial_accumulator) unless_set(training.dense_initial_accumulator, 1e-5);
  }
}

void derive_intervals(TrainConfig& config, const Batching& batching) {
  const Index epoch = batching.steps();
  if (config.stops_early())
    unless_set(config.validation.eval_every, (epoch + kValidationsPerEpoch - 1) / kValidationsPerEpoch);
  if (config.run.pause_after)
    unless_set(config.validation.eval_every, steps_between_pauses(total_steps(config, batching)));
  if (epoch >= 1000) unless_set(config.run.log_every, 100);
  unless_set(config.run.log_every, epoch >= 20 ? 10 : 1);

  TrainConfig::Training& training = config.training;
  if (*training.schedule == ScheduleName::step) unless_set(training.schedule_steps, epoch);
  if (*training.schedule != ScheduleName::cosine || training.schedule_steps) return;
  if (config.stops_early())
    refuse("`schedule cosine` needs a length: give `epochs`, `steps` or `schedule_steps`");
  training.schedule_steps = std::max<Index>(1, total_steps(config, batching) - *training.warmup_steps);
}

}  // namespace

// At least a hundred or so steps an epoch, in batches no larger than still pay off in speed.
Index usual_batch_size(Index rows) {
  return std::clamp<Index>(static_cast<Index>(std::bit_floor(static_cast<std::size_t>(rows / 128))), 64,
                           4096);
}

Batching batching_of(const TrainConfig& config, Index scanned_rows) {
  const Index batch = config.training.batch_size.value();
  return {scanned_rows, batch, std::min(config.training.block_size.value(), batch)};
}

Index total_steps(const TrainConfig& config, const Batching& batching) {
  const TrainConfig::Training& training = config.training;
  return steps_within(config.stops_early() ? kMostEpochs : training.epochs, training.steps, batching.steps());
}

bool restarts_schedule(const TrainConfig& config, Index done, const Batching& batching) {
  constexpr Index kMostHalvings = 5;
  const TrainConfig::Training& training = config.training;
  if (*training.schedule == ScheduleName::constant) return false;
  const Index decayed = done - *training.warmup_steps, length = training.schedule_steps.value();
  if (*training.schedule == ScheduleName::step)
    return length == batching.steps() || decayed / length > kMostHalvings;
  return (config.stops_early() ? batching.steps() : total_steps(config, batching)) > length - decayed;
}

void derive_defaults(TrainConfig& config, const RunFacts& facts) {
  if (facts.model != nullptr && facts.model->derive_defaults != nullptr)
    facts.model->derive_defaults(config, facts);
  derive_rates(config, facts);
  derive_batch(config.training, facts.rows);
  derive_optimizer(config.training, facts);
  derive_intervals(config, batching_of(config, facts.scanned_rows));
  if (*config.model.tables == TableKind::sharded) {
    const Inputs inputs(*facts.schema);
    const Index ids_a_row = std::ssize(inputs.fields) + 4 * std::ssize(inputs.lists);
    unless_set(config.model.rows, std::clamp<Index>(facts.rows * ids_a_row, 1024, Index{1} << 22));
  }
}

}  // namespace shardgrad::ctr::detail
