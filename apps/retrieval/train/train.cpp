#include "shardgrad/apps/retrieval/train/train.h"

#include "shardgrad/apps/retrieval/config/defaults.h"
#include "shardgrad/apps/retrieval/train/trainer.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/common_settings.h"

namespace shardgrad::retrieval {
namespace {

void introduce(const TrainConfig& config, const Run& run, Observer& observer, const Communicator& world) {
  std::vector<std::string> notes{
      fmt::format("{} users and {} items; {} rank(s) of {} thread(s); batches of {} in {} block(s)",
                  world.sum(std::ssize(run.users)), run.catalogue.size(), world.size(), thread_count(),
                  config.training.batch_size.value(), blocks_in_batch(config))};
  if (const std::optional<std::string> idle = idle_cores_note(blocks_in_batch(config), world))
    notes.push_back(*idle);
  if (config.is(Architecture::two_tower) && !run.schema.user_features && !run.schema.item_features)
    notes.push_back(advice("without `user_features` or `item_features`, two_tower is the same as mf"));
  if (!config.holds_out() && world.sum(std::ssize(run.eval_users)) == 0)
    notes.push_back(advice("all rows are trained on; for metrics, give `eval` or `no_refit`"));
  if (run.resumed) notes.push_back(fmt::format("resuming from step {}", run.state.step));
  world.together([&] {
    for (const std::string& note : notes) observer.note(note);
  });
}

}  // namespace

Summary train(TrainConfig config, TrainingData data, Observer& observer, const Communicator& world) {
  settle_start(config, data);
  RunSettings settings(std::move(config));
  CallScope scope(observer, settings.config.run.threads);
  const auto started = Trainer::Clock::now();
  RunFolder folder(settings.config.run.out, settings.config.run.resume, world);
  Run run;
  try {
    run = set_up_run(settings, data, folder, world);
    Trainer trainer(settings, run, folder, observer, scope.warnings(), started);
    introduce(settings.config, run, observer, world);
    return trainer.train();
  } catch (const Stopped&) {
    return {.last_step = run.state.step};
  } catch (const InputError&) {
    if (run.state.step == run.state.first_step) folder.withdraw_if_new();
    throw;
  }
}

}  // namespace shardgrad::retrieval
