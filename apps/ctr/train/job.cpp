#include "shardgrad/apps/ctr/train/job.h"

#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/network/reference_rows.h"
#include "shardgrad/apps/ctr/train/fit.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/io/encode/id_sketch.h"
#include "shardgrad/io/schema/time_columns.h"
#include "shardgrad/optim/weight_average.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kUsualPatience = 8;

// In the units of these targets and weights.
double ignorant_loss(const Examples& examples) {
  double total = 0;
  for (Index row = 0; row < examples.size; ++row) {
    const double weight = examples.weight(row);
    for (const Tensor& targets : examples.targets) {
      const double target = targets.data<float>()[row];
      total += weight * std::max(1.0, target * target);
    }
  }
  return total;
}

}  // namespace

TrainingJob::TrainingJob(const ModelRegistry& models, RunSettings& settings, const TrainingData& data,
                         Observer& observer, Communicator world, Purpose purpose)
    : models_(models),
      settings_(settings),
      config_(settings.config),
      data_(data),
      observer_(observer),
      world_(std::move(world)),
      purpose_(purpose) {}

// Starting again costs a third of a run or so, which large data repays least. It would also repeat the rows
// of an earlier run once more, and lose what a model's hook has done at its validations.
Refitting TrainingJob::refitting() const {
  constexpr Index kMostRowsToStartAgain = 500'000;
  if (*config_.validation.no_refit || holdout_->rows.count == 0) return Refitting::none;
  return train_->size() > kMostRowsToStartAgain || holdout_->meets_known_rows ||
                 network_->hooks().after_validation
             ? Refitting::onward
             : Refitting::anew;
}

Plan TrainingJob::plan() const {
  const bool validates = eval_ || holdout_->rows.count > 0;
  return {
      .epoch_steps = feed_->batching().steps(),
      .most_steps = config_.stops_early() && !validates ? feed_->batching().steps()
                                                        : total_steps(config_, feed_->batching()),
      .validates = validates,
      .eval_every = config_.validation.eval_every,
      .patience = config_.validation.patience.value_or(kUsualPatience),
      .refit = refitting(),
      .starts_from_files = !config_.model.init_embedding->empty(),
      .validation_changes_weights = static_cast<bool>(network_->hooks().after_validation),
      .divergence_remedy = advice("a lower `lr`, or `clip_norm`"),
      .memory_remedy = advice("lower `block_size`, `threads` or `dim`, or shorten lists with `keep_last`")};
}

// Brings what is derived from the data up to the rows of this phase. It waits for the first step, so that the
// model that the run starts from is scored and saved as it was.
void TrainingJob::follow_data() {
  const auto is_trained = std::bind_front(&TrainingJob::is_trained, this);
  take_sample();
  const std::vector<Variable>& sketches = network_->features().id_counts;
  std::vector<Tensor> counts;
  for (const Variable& sketch : sketches) counts.push_back(Var(sketch).value());
  world_.together([&] {
    follow_times(*sample_, is_trained, card_.schema);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (!network_->features().frozen.contains(sketches[i].name()))
        counts[i] = count_ids(counts[i], *sample_, card_.schema, is_trained);
    }
  });
  // Times may now be encoded in another way.
  if (validation_) validation_->forget_examples();
  if (other_rows_) other_rows_->forget_examples();
  count_rows();
  for (std::size_t i = 0; i < counts.size(); ++i) sketches[i].assign(counts[i].clone());
  sample_.reset();
  state_.has_followed_data = true;
}

void TrainingJob::count_rows() {
  using enum EarlierTotals;
  const bool was_faded = goes_onward() || state_.totals_hold_rows;
  feed_->count_into(network_->features(), !has_earlier_rows() ? dropped : was_faded ? kept : faded);
  state_.must_recount = false;
}

StepResult TrainingJob::step(Index number, const Ballot& ballot) {
  if (!state_.has_followed_data || state_.must_recount) {
    Profile of_no_step;
    const ProfileScope profiling(of_no_step);
    state_.has_followed_data ? count_rows() : follow_data();
  }
  const Batch batch = feed_->advance_to(*network_, number);
  const std::vector<BadRow> my_bad_rows = bad_rows_in(batch);
  // A refit meets those of the held-out rows too, and all have been reported.
  BadRowCount skipped{.allowed = *config_.data.skip_bad_rows,
                      .seen = state_.skipped_rows,
                      .warns = phase_ != RunPhase::refit};
  Ballot with_bad_rows{ballot.counts, [&](std::span<const Index> votes) {
                         ballot.decide(votes);
                         // Later epochs meet the same rows again.
                         if (votes.back() > 0 && number < feed_->batching().steps())
                           skipped.add(my_bad_rows, feed_->source(), world_);
                       }};
  with_bad_rows.counts.push_back(std::ssize(my_bad_rows));

  const LastWeightsScope last_weights(store());
  const StepResult result = network_->train(batch, *optimizer_, with_bad_rows);
  state_.skipped_rows = skipped.seen;
  if (config_.training.average_weights == YesNo::yes) last_weights.update_average(first_step_);
  if (network_->hooks().after_step) run_hook([&] { network_->hooks().after_step(store().step(), result); });
  return result;
}

void TrainingJob::run_hook(const std::function<void()>& hook) {
  const StopScope not_stoppable;
  store().update(hook);
}

std::vector<BlockLoss> TrainingJob::measure(Index number) {
  const Batch batch = feed_->prepare(*network_, number);
  std::vector<BlockLoss> blocks;
  for (const double loss : network_->block_losses(batch)) {
    const Examples& examples = batch.blocks()[blocks.size()].examples;
    blocks.push_back({examples.size, loss, ignorant_loss(examples)});
  }
  return blocks;
}

const Evaluation& TrainingJob::validated() {
  return phase_ == RunPhase::refit ? state_.best : validation()->of(*network_);
}

// Rows that come twice are learnt by heart. One day's validation hardly shows that, but it adds up over the
// days, so in a continued run each epoch after the first must bring a clear gain.
ValidationLoss TrainingJob::objective() {
  const double loss = objective_->of(validated());
  const double epochs =
      static_cast<double>(store().step() - first_step_) / static_cast<double>(feed_->batching().steps());
  const bool is_charged = config_.run.continue_from && refitting() != Refitting::none && epochs > 1;
  const OutputScores& label = validated().front();
  const double chance = std::abs(loss) * chance_share(fit_of(label), label.task);
  ValidationLoss result{loss + (is_charged ? chance * (epochs - 1) : 0), objective_->least_change()};
  const bool is_often = 4 * config_.validation.eval_every.value_or(0) < feed_->batching().steps();
  if (config_.validation.patience || is_often || epochs <= 1) return result;
  result.clear_rise = chance;
  // Only on large data is a quarter of an epoch long enough to tell. A model that learns slowly gains less in
  // each, so the band narrows as the run gets longer.
  if (train_->size() >= kLargeDataRows)
    result.level_within =
        std::abs(loss) * wobble_share(fit_of(label), label.task) * std::min(1.0, 2 / epochs);
  return result;
}

void TrainingJob::count_growth() {
  const TableCounts counts = network_->features().table_counts();
  state_.admitted = growth_before_.admitted + counts.admitted;
  state_.evicted = growth_before_.evicted + counts.evicted;
  growth_ = {counts.keys, state_.admitted, state_.evicted};
  if (const Index reads = counts.memory_hits + counts.disk_reads; reads > 0)
    growth_.memory_hit_rate = static_cast<double>(counts.memory_hits) / static_cast<double>(reads);
}

LogLine TrainingJob::report(const RunProgress& now, bool validates) {
  Evaluation evaluation = validates ? validation()->of(*network_) : Evaluation();
  count_growth();
  progress_ = {now.step,         now.examples,          now.epoch,
               now.seconds,      now.train_loss,        growth_,
               now.memory_bytes, std::move(evaluation), now.examples_per_second,
               now.seconds_left, now.gradient_norms};
  return {to_json(progress_), scalars_of(progress_)};
}

void TrainingJob::reported(Report kind) {
  if (kind == Report::best_validation && refitting() != Refitting::none) state_.best = progress_.evaluation;
  if (kind != Report::plain && network_->hooks().after_validation) {
    const LastWeightsScope last_weights(store());
    run_hook([&] { network_->hooks().after_validation(progress_); });
    validation_->forget();
  }
  world_.together([&] { observer_.progress(progress_); });
}

void TrainingJob::describe(Record& record) {
  world_.together([&] { train_->confirm_reads(); });
  // Once the run has its model, the store may be at the best step, but the figures stay those of the last.
  if (!is_concluded_) count_growth();
  record.model = card_.to_document();
  record.job_state = state_;
  if (is_concluded_ && purpose_ == Purpose::model && !config_.run.out.empty())
    record.reference_rows = reference_rows_of(*train_, *network_);
}

void TrainingJob::conclude(const RunResult& result) {
  is_concluded_ = true;
  for (const StatisticTables& tables : network_->features().statistics) tables.slices.clear();
  growth_.keys = network_->features().table_counts().keys;
  if (reported_rows() == nullptr) return;
  if (holdout_->rows.count > 0 && card_.profile && *config_.columns.task == Task::binary &&
      takes_newest(config_.validation.holdout_by.value(), card_.schema))
    warn_if_few_positives(fit_of(validated().front()), card_.profile->label.mean);
  evaluation_ = other_rows_ ? other_rows_->of(*network_) : validated();
  const Fit fit = fit_of(evaluation_.front());
  // A few hundred rows of one day cannot show that a model of many days knows nothing.
  constexpr Index kLeastRowsToDoubt = 300;
  if (result.steps() > 0 && purpose_ == Purpose::model &&
      (!config_.run.continue_from || fit.examples >= kLeastRowsToDoubt))
    warn_if_no_better_than_constant(evaluation_);
  if (state_.fit_before) warn_if_worse(*state_.fit_before, fit, evaluation_.front().task);
  if (std::isfinite(fit.loss)) card_.fit = fit;
}

Summary TrainingJob::summary(const RunResult& result) {
  if (!is_concluded_) count_growth();
  Summary summary{.finished = result.finished,
                  .steps = result.steps(),
                  .last_step = result.last_step,
                  .examples = result.state.examples,
                  .skipped_rows = state_.skipped_rows,
                  .train_seconds = result.state.seconds,
                  .train_loss = result.state.epoch.mean(),
                  .growth = growth_,
                  .best_step = result.best_step,
                  .checkpoint = result.checkpoint,
                  .model_digest = result.model_digest,
                  .changes = result.state.changes,
                  .profile = result.profile,
                  .warnings = result.state.warnings,
                  .provenance = result.provenance};
  if (!result.finished) return summary;
  summary.skipped_rows +=
      (validation_ ? validation_->skipped_rows() : 0) + (other_rows_ ? other_rows_->skipped_rows() : 0);
  summary.evaluation = evaluation_;
  if (result.state.refit) summary.refit_steps = result.state.phase_step(store().step());
  if (const std::optional<Fit>& before = state_.fit_before; before && !evaluation_.empty())
    summary.evaluation_before = {
        {evaluation_.front().name,
         evaluation_.front().task,
         {.examples = before->examples,
          .loss = before->loss,
          .auc = before->auc,
          .ndcg =
              evaluation_.front().task == Task::ranking ? std::optional(1 - before->loss) : std::nullopt}}};
  return summary;
}

std::string TrainingJob::summarise(const RunResult& result) { return to_json(summary(result)); }

Summary train_with(const ModelRegistry& models, TrainConfig config, TrainingData data, Observer& observer,
                   const Communicator& world, Purpose purpose) {
  settle_paths(config, data);
  RunSettings settings(std::move(config), models.own_settings());
  TrainingJob job(models, settings, data, observer, world, purpose);
  const std::optional<RunResult> result = run_job(job, {settings, ModelKind::ctr}, observer, world);
  return result ? job.summary(*result) : Summary();
}

Summary train_own(ModelType type, const TrainConfig& config, const TrainingData& data, Observer& observer,
                  const Communicator& world) {
  const ModelRegistry models(std::move(type));
  // Mark the model's options as given, or those of a resumed run would replace them unnoticed.
  models.own_settings()->set(models.own_settings()->saved_values());
  return train_or_search(models, config, data, observer, world);
}

}  // namespace shardgrad::ctr::detail
