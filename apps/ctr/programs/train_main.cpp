#include <filesystem>

#include "shardgrad/apps/ctr/config/defaults.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/ctr/train/trainer.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/comm/cores.h"
#include "shardgrad/dist/run.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr int kStatusStopped = 75;  // EX_TEMPFAIL: try again later

std::string rules_in_words(const TrainFlags& flags) {
  std::string text = fmt::format("{} at rate {}", flags.optimizer, flags.lr);
  if (!flags.has("dense-optimizer") && !flags.has("dense-lr")) return text;
  return fmt::format("tables by {}, other weights by {} at rate {}", text,
                     flags.has("dense-optimizer") ? flags.dense_optimizer : flags.optimizer,
                     flags.has("dense-lr") ? flags.dense_lr : flags.lr);
}

void introduce(const TrainFlags& flags, const Run& run, const Communicator& world) {
  const Index cores = world.sum(thread_count()), idle = world.sum(survey_cores(world).unreachable);
  if (world.rank() != 0) return;
  const Batching batching = batching_of(flags, run.train->size());
  const Index blocks = batching.blocks();
  fmt::print(stderr, "{} rows in {} file(s):\n{}", run.train->size(), run.train->files().size(),
             describe(run.card.schema));
  fmt::print(stderr, "{} rank(s) of {} thread(s); batches of {} in {} block(s); {}\n", world.size(),
             thread_count(), flags.batch_size, blocks, rules_in_words(flags));
  if (run.resumed) fmt::print(stderr, "resuming from step {}\n", run.network->store().step());
  const Index decayed_at = flags.warmup_steps + flags.schedule_steps;
  if (flags.schedule == "cosine" && !flags.stops_early() &&
      run.state.first_step + total_steps(flags, batching) > decayed_at)
    warn(fmt::format("the cosine schedule takes the rate to zero at step {}; later steps learn nothing",
                     decayed_at));
  if (blocks < cores) {
    warn(
        fmt::format("a batch has {} block(s), so only as many of the {} cores compute; raise --batch-size or "
                    "lower --block-size",
                    blocks, cores));
  } else if (idle > 0) {
    warn(
        "mpirun has bound the ranks so that some cores stay idle; pass --bind-to none to mpirun, or start "
        "more ranks");
  }
}

int train(const ModelType& type, const std::vector<std::string>& arguments, const Communicator& world) {
  TrainFlags flags(type);
  if (!flags.read(arguments, world.rank() == 0)) return 0;
  if (flags.threads > 0) set_thread_count(static_cast<int>(flags.threads));
  RunFolder folder(flags, world);
  const auto started = Trainer::Clock::now();
  Run run = set_up_run(type, program_name(arguments), flags, folder, world);
  Trainer trainer(flags, run, folder, started);
  introduce(flags, run, world);

  std::optional<Summary> summary;
  try {
    summary = trainer.train();
  } catch (const NonFiniteError& error) {
    fail("{}. Try a lower --lr, or --clip-norm", error.what());
  }
  if (world.rank() == 0 && summary)
    fmt::print("{}", flags.json ? to_json(*summary) + "\n" : to_text(*summary));
  if (world.rank() == 0 && !summary) {
    fmt::print(stderr, "stopped on request at step {}; {}\n", run.network->store().step(),
               folder.is_kept() ? "go on with --resume" : "without --out, nothing was saved");
  }
  return summary ? 0 : kStatusStopped;
}

}  // namespace

std::string program_name(const std::vector<std::string>& arguments) {
  return std::filesystem::path(arguments.front()).filename();
}

int train_main(const ModelType& type, const std::vector<std::string>& arguments) {
  catch_stop_signals();
  return run([&](const Communicator& world) { return train(type, arguments, world); });
}

int run_program(const ModelType& type, int argc, char** argv) {
  std::vector<std::string> arguments(argv, argv + argc);
  if (argc < 2 || arguments[1] != "predict") return train_main(type, arguments);
  arguments.erase(arguments.begin());
  arguments.front() = program_name({argv[0]}) + " predict";
  return predict_main(type, arguments);
}

}  // namespace shardgrad::ctr::detail
