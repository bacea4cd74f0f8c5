#include "shardgrad/apps/retrieval/config/settings.h"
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

int train_main(const cli::Invocation& call) {
  TrainConfig config;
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

}  // namespace
}  // namespace shardgrad::retrieval

int main(int argc, char** argv) {
  shardgrad::detail::catch_stop_signals();
  return shardgrad::cli::run_program(argc, argv, shardgrad::retrieval::train_main);
}
