#include "shardgrad/apps/ctr/train/training.h"

#include "shardgrad/apps/ctr/config/checks.h"
#include "shardgrad/apps/ctr/config/defaults.h"
#include "shardgrad/apps/ctr/train/trainer.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad::ctr {
namespace detail {
namespace {

void warn_of_wasted_work(const TrainConfig& config, const Run& run) {
  const Batching batching = batching_of(config, run.train->size());
  const TrainConfig::Training& training = config.training;
  if (*training.schedule == ScheduleName::cosine && !config.stops_early()) {
    const Index decayed_at = *training.warmup_steps + training.schedule_steps.value();
    if (total_steps(config, batching) > decayed_at - run.state.first_step)
      warn(fmt::format("the cosine schedule takes the rate to zero at step {}; later steps learn nothing",
                       decayed_at));
  }
}

void note_faster_products(const TrainConfig& config, Run& run, const Communicator& world) {
  constexpr Index kWeightsThatDominate = 100'000;
  Index weights = 0;
  for (const AnyVariable& variable : run.network->store().variables())
    weights += variable.is_replicated() ? variable.shape().size() : 0;
  const bool is_native = world.min(has_native_bf16() ? 1 : 0) == 1;
  if (is_native && weights >= kWeightsThatDominate && !config.model.precision.is_set())
    run.notes.push_back(
        advice("this CPU multiplies bfloat16, so `precision bf16` would train this model faster"));
  if (!is_native && *config.model.precision == Precision::bf16)
    run.notes.push_back(advice(
        "`precision bf16` is emulated on this CPU: it gives the same bits, but is slower than float32"));
}

void introduce(const TrainConfig& config, const Run& run, Observer& observer) {
  for (const std::string& note : run.notes) observer.note(note);
  observer.started({.config = config,
                    .rows = run.train->size(),
                    .files = std::ssize(run.train->parts()),
                    .columns = describe(run.card.schema),
                    .blocks = batching_of(config, run.train->size()).blocks(),
                    .resumed_at = run.resumed ? std::optional(run.network->store().step()) : std::nullopt});
}

Summary train_in(RunFolder& folder, const ModelRegistry& models, RunSettings& settings,
                 const TrainingData& data, Observer& observer, WarningLog& warnings,
                 const Communicator& world) {
  const auto started = Trainer::Clock::now();
  Run run;
  try {
    run = set_up_run(models, settings, data, folder, world);
    Trainer trainer(settings, run, folder, observer, warnings, started);
    if (const auto idle = idle_cores_note(batching_of(settings.config, run.train->size()).blocks(), world))
      run.notes.push_back(*idle);
    note_faster_products(settings.config, run, world);
    world.together([&] { introduce(settings.config, run, observer); });
    warn_of_wasted_work(settings.config, run);
    trainer.check_start();
    return trainer.train();
  } catch (const InputError&) {
    if (!run.network || run.network->store().step() == run.state.first_step) folder.withdraw_if_new();
    throw;
  }
}

}  // namespace

Summary train_with(const ModelRegistry& models, TrainConfig config, TrainingData data, Observer& observer,
                   const Communicator& world) {
  settle_paths(config, data);
  RunSettings settings(std::move(config), models.own_settings());
  CallScope scope(observer, settings.config.run.threads);

  try {
    RunFolder folder(settings.config.run.out, settings.config.run.resume, world);
    return train_in(folder, models, settings, data, observer, scope.warnings(), world);
  } catch (const Stopped&) {
    return {};
  }
}

Summary train_own(ModelType type, const TrainConfig& config, const TrainingData& data, Observer& observer,
                  const Communicator& world) {
  if (*config.search.automatic) refuse("`auto` searches only the built-in models");
  const ModelRegistry models(std::move(type));
  // As given ones, they cannot be replaced unnoticed by those of a run that is resumed.
  models.own_settings()->set(models.own_settings()->saved_values());
  return train_with(models, config, data, observer, world);
}

}  // namespace detail

}  // namespace shardgrad::ctr
