#include "shardgrad/apps/ctr/config/defaults.h"

#include <bit>
#include <cmath>

#include "shardgrad/core/base/advice.h"

namespace shardgrad::ctr::detail {
namespace {

// A tenth of the rows, but no more than tell models apart well enough.
constexpr double kHoldoutShare = 0.1;
constexpr double kMostHeldOut = 200'000;
constexpr Index kValidationsPerEpoch = 4;
// Early stopping on tiny data still ends.
constexpr Index kMostEpochs = 200;
constexpr double kDenseAccumulator = 0.01;

template <class T>
void unless_set(std::optional<T>& setting, std::type_identity_t<T> value) {
  if (!setting) setting = value;
}

double usual_rate(RuleName rule) {
  if (rule == RuleName::adam || rule == RuleName::adamw) return 0.001;
  if (rule == RuleName::momentum || rule == RuleName::nesterov) return 0.01;
  return rule == RuleName::sgd ? 0.1 : 0.03;
}

void derive_batch(TrainConfig::Training& training, Index rows) {
  unless_set(training.batch_size, usual_batch_size(rows));
  // Each block costs a pass over the dense weights.
  const Index batch = *training.batch_size;
  unless_set(training.block_size, std::max(std::clamp<Index>(batch / 16, 64, 256), batch / 64));
}

// Adam moves a row as far for one sighting as for a thousand, and a tower then learns rare ids by heart.
// Adagrad from an accumulator of a few examples' worth moves a row by its evidence, in a third less memory.
void derive_optimizer(TrainConfig::Training& training, const RunFacts& facts) {
  const bool is_shallow = facts.is_shallow();
  // Every example adds to a dense weight's gradient. From next to nothing, the first steps would move all of
  // a tower's weights by the whole rate at once, and silence most of its units for good.
  if (!training.initial_accumulator) unless_set(training.dense_initial_accumulator, kDenseAccumulator);
  // Gradients are means over the batch. Without a tower to amplify them, rows have to move further.
  // Small data is passed many times, and each pass shows the same rare ids again.
  constexpr Index kRowsForFewPasses = 500'000;

  const bool repeats_rows = facts.architecture == Architecture::tabular && facts.rows < kRowsForFewPasses;
  const double examples_worth = (is_shallow     ? 1
                                 : repeats_rows ? 8
                                                : 4) /
                                static_cast<double>(*training.batch_size);
  unless_set(training.initial_accumulator, examples_worth * examples_worth);

  const bool mixes_rules = !training.optimizer && !training.dense_optimizer;
  unless_set(training.optimizer, RuleName::adagrad);
  unless_set(training.lr, usual_rate(*training.optimizer) * (is_shallow ? 2 : 1));
  if (mixes_rules) {
    training.dense_optimizer = RuleName::adam;
    unless_set(training.dense_lr, *training.lr / (is_shallow ? 5 : 50));
  } else if (training.dense_optimizer && training.dense_optimizer != training.optimizer) {
    unless_set(training.dense_lr, usual_rate(*training.dense_optimizer));
  }
}

void derive_tabular(TrainConfig& config, const RunFacts& facts) {
  constexpr Index kRowsPerPiece = 50;
  const Index numeric = std::max<Index>(1, std::ranges::count_if(facts.schema->columns, &Column::is_numeric));
  unless_set(config.model.pieces, std::clamp<Index>(facts.rows / numeric / kRowsPerPiece, 1, 8));
  if (!config.model.hidden.is_set()) config.model.hidden = std::vector<Index>{128, 64};
  if (!config.model.dropout.is_set()) config.model.dropout = 0.15;
  TrainConfig::Training& training = config.training;
  unless_set(training.average_weights, YesNo::yes);
  if (!training.optimizer && !training.dense_optimizer) unless_set(training.lr, 0.06);
}

// For a built-in model with one optimizer that is named without a rate. No one rate suits both kinds of
// weight.
void derive_rates(TrainConfig& config, const RunFacts& facts) {
  TrainConfig::Training& training = config.training;
  if (!facts.architecture || !training.optimizer || training.lr || training.dense_optimizer) return;
  const RuleName rule = *training.optimizer;
  if (rule == RuleName::adam || rule == RuleName::adamw) return;
  if (rule == RuleName::adagrad || rule == RuleName::rowwise_adagrad || rule == RuleName::ftrl) {
    if (facts.is_shallow()) return;
    unless_set(training.dense_lr, 0.01);
    if (!training.initial_accumulator) unless_set(training.dense_initial_accumulator, 1e-5);
    return;
  }
  // A row gets only its examples' share of a batch's gradient. Weights that add straight to the output limit
  // the rate: the more so the more fields there are, and eight times more for a squared error than for a log
  // loss.
  const Inputs inputs(*facts.schema);
  const auto fields = static_cast<double>(inputs.fields.size() + inputs.lists.size());
  const bool has_linear_weights =
      *facts.architecture <= Architecture::deepfm || facts.architecture == Architecture::tabular;
  const bool has_real_target =
      std::ranges::count(facts.schema->targets, Task::regression, &TargetSpec::task) > 0;
  const double factor = has_linear_weights ? 160 / std::max(fields, 16.0) : 50;
  training.lr = usual_rate(rule) * factor / (has_real_target ? 8 : 1);
  unless_set(training.dense_lr, usual_rate(rule) * (has_linear_weights ? 1 : 2) / (has_real_target ? 8 : 1));
}

void derive_intervals(TrainConfig& config, const Batching& batching) {
  const Index epoch = batching.steps();
  if (config.stops_early())
    unless_set(config.validation.eval_every, (epoch + kValidationsPerEpoch - 1) / kValidationsPerEpoch);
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

double usual_holdout(Index rows) { return std::min(kHoldoutShare, kMostHeldOut / static_cast<double>(rows)); }

Holdout holdout_of(const TrainConfig& config, Index rows) {
  const double share = config.validation.holdout.value_or(0);
  const Index count = share > 0 ? std::max<Index>(1, std::llround(share * static_cast<double>(rows))) : 0;
  if (count >= rows)
    refuse("{} rows are too few to hold some out for validation; give `eval`, `epochs` or `steps`", rows);
  return {rows, count, *config.validation.holdout_by == HoldoutBy::tail, *config.validation.fold};
}

Batching batching_of(const TrainConfig& config, Index rows) {
  const Index batch = config.training.batch_size.value();
  return {holdout_of(config, rows).scanned(), batch, std::min(config.training.block_size.value(), batch)};
}

Index total_steps(const TrainConfig& config, const Batching& batching) {
  const TrainConfig::Training& training = config.training;
  if (training.steps && !training.epochs) return *training.steps;
  const Index epochs = std::min(training.epochs.value_or(kMostEpochs), INT64_MAX / batching.steps());
  return std::min(epochs * batching.steps(), training.steps.value_or(INT64_MAX));
}

void derive_defaults(TrainConfig& config, const RunFacts& facts) {
  if (config.stops_early() && !facts.has_eval)
    unless_set(config.validation.holdout, usual_holdout(facts.rows));
  if (facts.architecture == Architecture::tabular) derive_tabular(config, facts);
  derive_rates(config, facts);
  derive_batch(config.training, facts.rows);
  derive_optimizer(config.training, facts);
  derive_intervals(config, batching_of(config, facts.rows));
  if (*config.model.tables == TableKind::sharded) {
    const Inputs inputs(*facts.schema);
    const Index ids_a_row = std::ssize(inputs.fields) + 4 * std::ssize(inputs.lists);
    unless_set(config.model.rows, std::clamp<Index>(facts.rows * ids_a_row, 1024, Index{1} << 22));
  }
}

}  // namespace shardgrad::ctr::detail
