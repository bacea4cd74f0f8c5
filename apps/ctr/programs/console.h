#pragma once

#include <chrono>

#include "shardgrad/apps/ctr/observer.h"

namespace shardgrad::ctr::detail {

/// Shows a run on rank 0's stderr, and stops it after a signal.
class Console final : public Observer {
 public:
  explicit Console(Communicator world) : world_(std::move(world)) {}

  void started(const RunStart& start) override;
  void progress(const Progress& now) override;
  void note(std::string_view message) override;
  void warning(std::string_view message) override;
  bool stop_requested() noexcept override;

 private:
  Communicator world_;
  TrainConfig config_;
  std::optional<std::chrono::steady_clock::time_point> shown_at_;
};

std::string to_text(const Summary& summary);
/// One line for each output.
std::string to_text(const Evaluation& evaluation);

}  // namespace shardgrad::ctr::detail
