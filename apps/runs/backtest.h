#pragma once

// The command `backtest`, for any trainer.

#include "shardgrad/apps/runs/program.h"
#include "shardgrad/io/files/json.h"
#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// A trainer, with the log that is replayed. `train` and `score` are collectives.
class Replayed {
 public:
  virtual ~Replayed() = default;

  virtual const Source& log() const = 0;
  /// Sorted, in seconds.
  virtual std::vector<double> sampled_times() const = 0;
  /// Minus infinity for a row without one. Threads may ask together.
  virtual double time_of(const Row& row) const = 0;

  /// Returns the run's warnings, or nothing if it was stopped.
  virtual std::optional<std::vector<std::string>> train(const Dataset& rows, const RunOptions& run,
                                                        RunObserver& observer) = 0;
  /// The figures of the run's model, and the number of its `examples`.
  virtual Json score(const std::shared_ptr<const Source>& rows, const std::string& run) = 0;
};

constexpr const char* kBacktestPurpose =
    "Replays daily training on a log, and scores each day with a continued and a frozen model.";

/// The whole program. `table` has the trainer's settings, of which `run` is a part. `open` is called once
/// they are set.
int run_backtest(const cli::Invocation& call, cli::SettingTable table, RunOptions& run,
                 const std::function<std::unique_ptr<Replayed>(RunObserver&)>& open);

// The forms of its result, whose periods docs/formats.md describes.
std::string backtest_table(const Json& periods);
std::string backtest_plot(const Json& periods);

/// For a period's run, whose progress and introduction would bury the periods' own lines.
template <class Observer>
class QuietObserver final : public Observer {
 public:
  explicit QuietObserver(RunObserver& outer) : outer_(&outer) {}

  bool stop_requested() noexcept override { return outer_->stop_requested(); }

 private:
  RunObserver* outer_;
};

}  // namespace shardgrad::detail
