#pragma once

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::cli {

/// One start of a program, or of one of its commands.
struct Invocation {
  std::string program;  ///< as in "shardgrad inspect"
  Texts arguments;      ///< after those words
  Communicator world;

  bool speaks() const { return world.rank() == 0; }
  /// That of the command that the first argument names.
  Invocation command() const {
    return {program + " " + arguments.front(), {arguments.begin() + 1, arguments.end()}, world};
  }
};

struct Usage {
  std::string purpose;
  std::string example;
};

/// What the arguments say, not yet set. Nothing after --help or --version, which rank 0 answers.
std::optional<SettingValues> parse_command_line(const SettingTable& table, const Invocation& call,
                                                const Usage& usage);

/// The value of a flag on the command line, or else in its --config, for flags that decide which others there
/// are.
std::optional<std::string> peek_flag(const Invocation& call, const std::string& name);
/// Parses and sets; false after --help or --version.
bool read_command_line(const SettingTable& table, const Invocation& call, const Usage& usage);

/// The body of `main`, as `shardgrad::run` is. From now on messages name settings by their flags.
int run_program(int argc, char** argv, const std::function<int(const Invocation&)>& body);

}  // namespace shardgrad::cli
