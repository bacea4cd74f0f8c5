#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/programs/mains.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/ctr/train/job.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/core/error.h"

namespace shardgrad::ctr::detail {

ModelRegistry models_to_train(const ModelRegistry& own, const cli::Invocation& call) {
  ModelRegistry models = own;
  if (own.is_built_in())
    call.world.together([&] {
      models = ModelRegistry::of_settings(cli::peek_flag(call, "plugin"), cli::peek_flag(call, "model"));
    });
  return models;
}

int train_main(const ModelRegistry& own, const cli::Invocation& call) {
  const ModelRegistry models = models_to_train(own, call);
  TrainConfig config;
  TrainingProgram program(call);
  const bool trains = program.read_arguments(
      settings_of(config, models.own_settings()), config.run,
      {"Trains a click-through model, alone or under mpirun.",
       fmt::format("mpirun -n 2 {} --train clicks.csv --label clicked --out runs/first", call.program)});
  if (!trains) return 0;

  Console console(call.world);
  const Summary summary = train_or_search(models, config, {}, console, call.world);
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

int run_program(ModelType (*make_type)(), int argc, char** argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command != "predict" && command != "compare" && command != "importance" && command != "explain")
    catch_stop_signals();
  return cli::run_program(argc, argv, [&](const cli::Invocation& call) {
    const ModelRegistry own(call.program, make_type());
    if (command == "predict") return predict_main(own, call.command());
    if (command == "compare") return compare_main(own, call.command());
    if (command == "importance") return importance_main(own, call.command());
    if (command == "explain") return explain_main(own, call.command());
    if (command == "backtest") return backtest_main(own, call.command());
    return train_main(own, call);
  });
}

}  // namespace shardgrad::ctr::detail
