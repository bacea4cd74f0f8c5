#include <array>

#include "shardgrad/apps/tool/commands.h"
#include "shardgrad/core/error.h"
#include "shardgrad/dist/run.h"
#include "shardgrad/io/data/cell_values.h"

namespace shardgrad::tool {
namespace {

struct Command {
  const char *name, *purpose, *example;
  int (*run)(const Call&);
};

constexpr std::array kCommands = {
    Command{"inspect", "Lists the variables of a checkpoint or model.", "runs/first/model", inspect},
    Command{"verify", "Reads and checks every byte; status 0 only if all is sound.",
            "runs/first/checkpoints/step-100", verify},
    Command{"diff", "Shows which variables differ and by how much; status 0 only if none does.",
            "runs/first/model runs/second/model", diff},
    Command{"export", "Writes a checkpoint's weights without training state.",
            "runs/first/checkpoints/step-100 exported --only 'embedding/*'", export_model},
    Command{"embeddings", "Writes a field's vectors for the tokens in a file.",
            "runs/first/model --field item --input items.csv --output items.txt", embeddings},
    Command{"make-clicks", "Writes a synthetic click log, and prints the best possible AUC.",
            "clicks.csv --rows 200000", make_clicks},
};

int dispatch(const std::vector<std::string>& arguments, const Communicator& world) {
  const std::string word = arguments.size() > 1 ? arguments[1] : "";
  std::vector<std::string> names;
  std::string overview =
      "Works with checkpoints, models and synthetic data. Each command has its own --help.\n";
  for (const Command& command : kCommands) {
    const std::string program = fmt::format("shardgrad {}", command.name);
    if (word == command.name)
      return command.run({{program, command.purpose, fmt::format("{} {}", program, command.example)},
                          {arguments.begin() + 1, arguments.end()},
                          world});
    names.emplace_back(command.name);
    overview += fmt::format("\n  {:<13}{}", command.name, command.purpose);
  }
  if (word.starts_with('-') &&
      !ctr::detail::FlagSet().read({"shardgrad", overview + "\n", "shardgrad inspect runs/first/model"},
                                   arguments, world.rank() == 0))
    return 0;
  fail<InputError>("{} The commands are {}",
                   word.empty() ? "a command is needed."
                                : fmt::format("unknown command {}.{}", detail::quote(word),
                                              detail::suggestion(word, names)),
                   ctr::detail::joined(names, ", "));
}

}  // namespace
}  // namespace shardgrad::tool

int main(int argc, char** argv) {
  return shardgrad::run([&](const shardgrad::Communicator& world) {
    return shardgrad::tool::dispatch({argv, argv + argc}, world);
  });
}
