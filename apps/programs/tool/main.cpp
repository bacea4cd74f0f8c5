#include <array>

#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/programs/tool/commands.h"
#include "shardgrad/apps/runs/backtest.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"

namespace shardgrad::tool {
namespace {

struct Command {
  const char *name, *purpose, *example;
  int (*run)(const Call&);
};

constexpr std::array kCommands = {
    Command{"inspect", "Lists the variables of a checkpoint or model.", "runs/first/model", inspect},
    Command{"verify", "Reads and checks every byte; status 0 only if all is valid.",
            "runs/first/checkpoints/step-100", verify},
    Command{"diff", "Shows which variables differ and by how much; status 0 only if none does.",
            "runs/first/model runs/second/model", diff},
    Command{"compare", ctr::detail::kComparePurpose, "", compare_models},
    Command{"importance", ctr::detail::kImportancePurpose, "",
            [](const Call& call) { return ctr::detail::importance_main({}, call); }},
    Command{"explain", ctr::detail::kExplainPurpose, "",
            [](const Call& call) { return ctr::detail::explain_main({}, call); }},
    Command{"backtest", detail::kBacktestPurpose, "", backtest},
    Command{"export", "Writes a checkpoint's weights without training state.",
            "runs/first/checkpoints/step-100 exported --only 'embedding/*'", export_model},
    Command{"import", "Copies a model, with weights from .npy or HDF5 files in place of its own.",
            "runs/untrained imported --from weights.h5 --rename mlp.0=tower/0", import_weights},
    Command{"embeddings", "Writes a field's vectors for the tokens in a file.",
            "runs/first/model --field item --input items.csv --output items.txt", embeddings},
    Command{"serve", "Answers HTTP requests for scores and lists, and follows new models.",
            "shop=published news=runs/news --port 8501", serve_models},
    Command{"make-clicks", "Writes a synthetic click log, and prints the best possible AUC.",
            "clicks.csv --rows 200000", make_clicks},
};

int dispatch(cli::Invocation call) {
  call.program = "shardgrad";
  const std::string word = call.arguments.empty() ? "" : call.arguments.front();
  std::vector<std::string> names;
  std::string overview =
      "Works with checkpoints, models and synthetic data. Each command has its own --help.\n";
  for (const Command& command : kCommands) {
    if (word == command.name)
      return command.run(
          {call.command(), {command.purpose, fmt::format("shardgrad {} {}", command.name, command.example)}});
    names.emplace_back(command.name);
    overview += fmt::format("\n  {:<13}{}", command.name, command.purpose);
  }
  if (word.starts_with('-') &&
      !cli::read_command_line({}, call, {overview + "\n", "shardgrad inspect runs/first/model"}))
    return 0;
  const std::string problem = word.empty() ? "a command is needed."
                                           : fmt::format("unknown command {}.{}", detail::quote(word),
                                                         detail::suggestion(word, names));
  fail<InputError>("{} The commands are {}", problem, detail::joined(names, ", "));
}

}  // namespace
}  // namespace shardgrad::tool

int main(int argc, char** argv) {
  // A server takes no part in a job, whatever has launched it.
  if (argc > 1 && std::string_view(argv[1]) == "serve") setenv("SHARDGRAD_ALONE", "1", 1);
  return shardgrad::cli::run_program(argc, argv, shardgrad::tool::dispatch);
}
