#include "shardgrad/apps/runs/program.h"

#include <fmt/format.h>

#include <fmt/chrono.h>

#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/apps/runs/setting_history.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/dist/comm/job.h"
#include "shardgrad/io/files/paths.h"

namespace shardgrad::detail {

TrainingProgram::~TrainingProgram() {
  std::error_code ignored;
  const RunPaths run{out_};
  // A backtest's runs lie within its folder.
  const auto has_begun = [&](const std::filesystem::path& folder) {
    return std::filesystem::exists(RunPaths{folder}.config(), ignored);
  };
  if (!has_made_folder_ || !call_->speaks() || std::uncaught_exceptions() == 0 || has_begun(out_) ||
      std::ranges::any_of(std::filesystem::directory_iterator(out_, ignored), has_begun))
    return;
  std::filesystem::remove_all(run.folder, ignored);
  std::filesystem::remove(run.folder.parent_path(), ignored);  // only if it is empty
}

void TrainingProgram::make_folder() {
  call_->world.on_first_rank([&] {
    const std::time_t now = std::time(nullptr);
    const std::string stem = fmt::format("runs/{:%Y-%m-%d_%H-%M-%S}", *std::localtime(&now));
    std::error_code error;
    out_ = stem;
    for (int number = 2; !std::filesystem::create_directories(out_, error); ++number) {
      if (error)
        refuse("cannot make the folder {}: {}; give `out`, or pass `no_save`", out_, error.message());
      out_ = fmt::format("{}-{}", stem, number);
    }
    say("saving to " + out_);
  });
  out_ = call_->world.broadcast(out_);
  has_made_folder_ = true;
}

bool TrainingProgram::read_arguments(cli::SettingTable table, RunOptions& run, const cli::Usage& usage) {
  checks_gradients_ = run.checks_gradients =
      !call_->arguments.empty() && call_->arguments.front() == "check-gradients";
  const cli::Invocation call = checks_gradients_ ? call_->command() : *call_;
  std::string config_file;
  bool saves_nothing = false;
  table.section("Run", cli::Lifetime::call);
  table.add("config", &config_file, "a TOML file with any of these flags; the command line wins");
  table.add("no-save", &saves_nothing, "keep nothing of the run");
  table.add("json", &wants_json_, "print the summary as JSON");

  const std::optional<cli::SettingValues> given = cli::parse_command_line(table, call, usage);
  if (!given) return false;
  table.set(*given);
  if (given->contains("config")) set_from_file(table, config_file, *given);
  if (checks_gradients_) {
    if (call.world.size() > 1 || !run.out.empty() || table.chosen().contains("auto"))
      refuse(
          "check-gradients runs one model on one process and saves nothing, so it takes no mpirun, no search "
          "and no `out`");
    if (!table.chosen().contains("steps")) table.set({{"steps", {"20"}}});
    return true;
  }
  if (call.world.sum(survey_cores(call.world).unreachable) > 0)
    warn(
        "mpirun has bound the ranks so that some cores stay idle; pass --bind-to none to mpirun, or start "
        "more ranks");
  if (saves_nothing && !run.out.empty()) refuse("give `out` or `no_save`, not both");
  out_ = run.out;
  if (out_.empty() && !saves_nothing && !run.resume) make_folder();
  run.out = out_;
  return true;
}

int TrainingProgram::report_stop(const std::string& when) const {
  constexpr int kStatusStopped = 75;  // EX_TEMPFAIL: try again later
  if (call_->speaks())
    say(fmt::format("stopped on request {}; {}{}", when,
                    out_.empty() ? "with --no-save, nothing was saved" : "go on with --resume",
                    has_made_folder_ ? " --out " + out_ : ""));
  return kStatusStopped;
}

int TrainingProgram::report_summary(const std::string& json, const std::string& text) const {
  if (!call_->speaks()) return 0;
  fmt::print("{}\n", wants_json_ ? json : checks_gradients_ ? "the gradients are sound" : text);
  if (has_made_folder_) say("the run is saved in " + out_);
  return 0;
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
