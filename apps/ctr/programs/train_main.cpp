#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/programs/mains.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/ctr/train/job.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/core/error.h"

namespace shardgrad::ctr::detail {

int train_main(const ModelRegistry& models, const cli::Invocation& call) {
  TrainConfig config;
  TrainingProgram program(call);
  const bool trains = program.read_arguments(
      settings_of(config, models.own_settings()), config.run,
      {"Trains a click-through model, alone or under mpirun.",
       fmt::format("mpirun -n 2 {} --train clicks.csv --label clicked --out runs/first", call.program)});
  if (!trains) return 0;

  Console console(call.world);
  const Summary summary = models.is_built_in() ? train(config, {}, console, call.world)
                                               : train_with(models, config, {}, console, call.world);
  if (!summary.finished) {
    const std::string when = summary.last_step > 0      ? fmt::format("at step {}", summary.last_step)
                             : *config.search.automatic ? "during the search"
                                                        : "while starting";
    return program.report_stop(when);
  }
  return program.report_summary(to_json(summary), to_text(summary));
}

int run_train_ctr(int argc, char** argv) {
  catch_stop_signals();
  return cli::run_program(argc, argv, [](const cli::Invocation& call) { return train_main({}, call); });
}

int run_predict_ctr(int argc, char** argv) {
  return cli::run_program(argc, argv, [](const cli::Invocation& call) { return predict_main({}, call); });
}

int run_program(const std::function<ModelType()>& make_type, int argc, char** argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command != "predict" && command != "compare" && command != "importance") catch_stop_signals();
  return cli::run_program(argc, argv, [&](const cli::Invocation& call) {
    const MakeRegistry make_registry = [&] { return ModelRegistry(call.program, make_type()); };
    if (command == "predict") return predict_main(make_registry(), call.command());
    if (command == "compare") return compare_main(make_registry, call.command());
    if (command == "importance") return importance_main(make_registry, call.command());
    if (command == "backtest") return backtest_main(make_registry, call.command());
    return train_main(make_registry(), call);
  });
}

}  // namespace shardgrad::ctr::detail
