#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/programs/commands.h"
#include "shardgrad/apps/retrieval/programs/mains.h"
#include "shardgrad/apps/retrieval/train/train.h"
#include "shardgrad/apps/runs/program.h"

namespace shardgrad::retrieval {
namespace {

class TrainingConsole final : public ConsoleBase<Observer> {
 public:
  using ConsoleBase::ConsoleBase;

  void progress(const Progress& now) override {
    if (shows_progress(now.validation.has_value())) note(to_text(now));
  }
};

}  // namespace

int train_main(const ProgramsTowers& own, const cli::Invocation& call) {
  TrainConfig config = config_for(own, call);
  TrainingProgram program(call);
  const bool trains =
      program.read_arguments(settings_of(config), config.run,
                             {"Learns to recommend from a log of who took what, alone or under mpirun.",
                              fmt::format("mpirun -n 2 {} --train log.csv --user user --item item --time "
                                          "time --out runs/next",
                                          call.program)});
  if (!trains) return 0;

  TrainingConsole console(call.world);
  const Summary summary = train(config, {}, console, call.world);
  if (!summary.run.finished)
    return program.report_stop(summary.run.last_step > 0 ? fmt::format("at step {}", summary.run.last_step)
                                                         : "while starting");
  return program.report_summary(to_json(summary), to_text(summary));
}

int run_train_retrieval(int argc, char** argv) {
  catch_stop_signals();
  return cli::run_program(argc, argv, std::bind_front(train_main, ProgramsTowers()));
}

int run_recommend(int argc, char** argv) {
  return cli::run_program(argc, argv, std::bind_front(recommend_main, ProgramsTowers()));
}

int detail::run_program(TowersType (*make_type)(), int argc, char** argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command != "recommend" && command != "compare") catch_stop_signals();
  return cli::run_program(argc, argv, [&](const cli::Invocation& call) {
    const OwnCode own{call.program, reinterpret_cast<void (*)()>(make_type)};
    if (command == "recommend") return recommend_main(own, call.command());
    if (command == "compare") return compare_main(own, call.command());
    if (command == "backtest") return backtest_main(own, call.command());
    return train_main(own, call);
  });
}

}  // namespace shardgrad::retrieval
