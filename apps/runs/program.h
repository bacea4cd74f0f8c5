#pragma once

// What the programs have in common.

#include <chrono>

#include "shardgrad/apps/cli/command_line.h"
#include "shardgrad/apps/run_options.h"
#include "shardgrad/core/base/signals.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {

/// An observer that speaks on rank 0's stderr, and stops the run after a signal.
template <class Observer>
class ConsoleBase : public Observer {
 public:
  explicit ConsoleBase(Communicator world) : world_(std::move(world)) {}

  void note(std::string_view message) override {
    if (world_.rank() == 0) say(message);
  }
  void warning(std::string_view message) override { warn(message); }
  bool stop_requested() noexcept override { return stop_was_signalled(); }

 protected:
  const Communicator& world() const { return world_; }

  /// Whether to show a line of progress now: one with a validation, or else one in five seconds.
  bool shows_progress(bool has_validation) {
    const auto now = std::chrono::steady_clock::now();
    if (!has_validation && shown_at_ && now - *shown_at_ < std::chrono::seconds(5)) return false;
    shown_at_ = now;
    return true;
  }

 private:
  Communicator world_;
  std::optional<std::chrono::steady_clock::time_point> shown_at_;
};

/// What the programs that train do around a run.
class TrainingProgram {
 public:
  explicit TrainingProgram(const cli::Invocation& call) : call_(&call) {}
  TrainingProgram(const TrainingProgram&) = delete;
  TrainingProgram& operator=(const TrainingProgram&) = delete;
  /// Takes back a folder of its own making if the run failed before it began to train.
  ~TrainingProgram();

  /// Sets the table's variables from the command line and its --config, and gives `run` a folder if it has
  /// none. False after --help or --version.
  bool read_arguments(cli::SettingTable table, RunOptions& run, const cli::Usage& usage);

  // Both return the process's status.
  int report_stop(const std::string& when) const;
  int report_summary(const std::string& json, const std::string& text) const;

 private:
  void make_folder();

  const cli::Invocation* call_;
  std::string out_;
  bool wants_json_ = false, has_made_folder_ = false, checks_gradients_ = false;
};

/// A collective that throws if `output` is one of the files that `inputs` stand for, under any name, or is
/// kept by a run.
void require_apart(const std::string& output, const std::vector<std::string>& inputs,
                   const Communicator& world);

}  // namespace shardgrad::detail
