#pragma once

// What the programs have in common.

#include <chrono>

#include "shardgrad/apps/cli/command_line.h"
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

enum class SummaryForm : std::uint8_t { text, json };

/// Sets the table's variables from the command line and its --config. Nothing after --help or --version.
std::optional<SummaryForm> read_training_arguments(cli::SettingTable table, const cli::Invocation& call,
                                                   const cli::Usage& usage);

/// Says that the run in `out` was stopped, and returns the process's status.
int report_stop(const std::string& when, const std::string& out, const cli::Invocation& call);

/// A collective that throws if `output` is one of the files that `inputs` stand for, under any name, or is
/// kept by a run.
void require_apart(const std::string& output, const std::vector<std::string>& inputs,
                   const Communicator& world);

}  // namespace shardgrad::detail
