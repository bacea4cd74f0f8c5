#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/programs/console.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/apps/ctr/train/training.h"
#include "shardgrad/core/base/signals.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/log.h"
#include "shardgrad/dist/comm/cores.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr int kStatusStopped = 75;  // EX_TEMPFAIL: try again later

struct TrainArguments {
  TrainConfig config;
  bool json = false;
};

// Nothing after --help or --version.
std::optional<TrainArguments> read_arguments(const ModelRegistry& models, const cli::Invocation& call) {
  TrainArguments arguments;
  std::string config_file;
  cli::SettingTable table = settings_of(arguments.config, models.own_settings());
  table.section("Run", cli::Lifetime::call);
  table.add("config", &config_file, "a TOML file with any of these flags; the command line wins");
  table.add("json", &arguments.json, "print the summary as JSON");

  const std::optional<cli::SettingValues> given = cli::parse_command_line(
      table, call,
      {"Trains a click-through model, alone or under mpirun.",
       fmt::format("mpirun -n 2 {} --train clicks.csv --label clicked --out runs/first", call.program)});
  if (!given) return std::nullopt;
  table.set(*given);
  if (given->contains("config")) set_from_file(table, config_file, *given);
  return arguments;
}

}  // namespace

int train_main(const ModelRegistry& models, const cli::Invocation& call) {
  const std::optional<TrainArguments> arguments = read_arguments(models, call);
  if (!arguments) return 0;
  if (call.world.sum(survey_cores(call.world).unreachable) > 0)
    warn(
        "mpirun has bound the ranks so that some cores stay idle; pass --bind-to none to mpirun, or start "
        "more ranks");

  Console console(call.world);
  const Summary summary = models.is_built_in()
                              ? train(arguments->config, {}, console, call.world)
                              : train_with(models, arguments->config, {}, console, call.world);
  if (!summary.finished) {
    const std::string when = summary.last_step > 0 ? fmt::format("at step {}", summary.last_step)
                             : *arguments->config.search.automatic ? "during the search"
                                                                   : "while starting";
    const bool is_kept = !arguments->config.run.out.empty();
    console.note(fmt::format("stopped on request {}; {}", when,
                             is_kept ? "go on with --resume" : "without --out, nothing was saved"));
    return kStatusStopped;
  }
  if (call.speaks()) fmt::print("{}\n", arguments->json ? to_json(summary) : to_text(summary));
  return 0;
}

int run_program(const std::function<ModelType()>& make_type, int argc, char** argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command != "predict" && command != "compare" && command != "importance") catch_stop_signals();
  return cli::run_program(argc, argv, [&](const cli::Invocation& call) {
    const MakeRegistry make_registry = [&] { return ModelRegistry(call.program, make_type()); };
    if (command == "predict") return predict_main(make_registry(), call.command());
    if (command == "compare") return compare_main(make_registry, call.command());
    if (command == "importance") return importance_main(make_registry, call.command());
    return train_main(make_registry(), call);
  });
}

}  // namespace shardgrad::ctr::detail
