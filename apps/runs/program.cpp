#include "shardgrad/apps/runs/program.h"

#include <fmt/format.h>

#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/apps/runs/setting_history.h"
#include "shardgrad/dist/comm/job.h"
#include "shardgrad/io/files/paths.h"

namespace shardgrad::detail {

std::optional<SummaryForm> read_training_arguments(cli::SettingTable table, const cli::Invocation& call,
                                                   const cli::Usage& usage) {
  std::string config_file;
  bool json = false;
  table.section("Run", cli::Lifetime::call);
  table.add("config", &config_file, "a TOML file with any of these flags; the command line wins");
  table.add("json", &json, "print the summary as JSON");

  const std::optional<cli::SettingValues> given = cli::parse_command_line(table, call, usage);
  if (!given) return std::nullopt;
  table.set(*given);
  if (given->contains("config")) set_from_file(table, config_file, *given);
  if (call.world.sum(survey_cores(call.world).unreachable) > 0)
    warn(
        "mpirun has bound the ranks so that some cores stay idle; pass --bind-to none to mpirun, or start "
        "more ranks");
  return json ? SummaryForm::json : SummaryForm::text;
}

int report_stop(const std::string& when, const std::string& out, const cli::Invocation& call) {
  constexpr int kStatusStopped = 75;  // EX_TEMPFAIL: try again later
  if (call.speaks())
    say(fmt::format("stopped on request {}; {}", when,
                    out.empty() ? "without --out, nothing was saved" : "go on with --resume"));
  return kStatusStopped;
}

void require_apart(const std::string& output, const std::vector<std::string>& inputs,
                   const Communicator& world) {
  if (output.empty() || output == "-") return;
  world.together([&] {
    if (is_kept_by_a_run(output))
      fail<InputError>("{} would be among the files of a model or a run; write it elsewhere", output);
    for (const std::string& path : expand_paths(inputs)) {
      if (std::error_code absent; std::filesystem::equivalent(path, output, absent))
        fail<InputError>("--output would replace the input {}", path);
    }
  });
}

}  // namespace shardgrad::detail
