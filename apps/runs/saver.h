#pragma once

#include <chrono>

#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/job.h"
#include "shardgrad/apps/runs/run_folder.h"

namespace shardgrad::detail {

/// Writes a run's checkpoints when the engine asks, unless one is needless or would do harm.
class Saver {
 public:
  struct Needs {
    Index best;    ///< the step that the run will go back to, or -1
    Index spared;  ///< from pruning
    bool training_state, is_resumed;
  };

  /// It follows the engine's `state` and `step`.
  Saver(Job& job, const JobSettings& settings, RunFolder& folder, WarningLog& warnings,
        const Communicator& world, RunState& state, const Index& step, std::function<Needs()> needs)
      : job_(job),
        settings_(settings),
        folder_(folder),
        warnings_(warnings),
        world_(world),
        state_(state),
        step_(step),
        needs_(std::move(needs)) {}

  bool is_overdue() const { return std::chrono::steady_clock::now() - saved_at_ > kTimeBetweenCheckpoints; }

  /// A collective that returns once the store is copied; `finish` does the rest. A checkpoint that is saved
  /// only for being the best may take the place of the last such one.
  void save(bool is_only_best = false);
  void finish(bool waits = true);
  /// Returns what to add to the error's message.
  std::string save_after(const Error& error, bool suggests_divergence);

  /// A checkpoint holds the state and the store of one step. So nothing is saved while the store is being
  /// built anew, or once it may have gone back to the best step.
  bool store_is_at_step = true;
  std::optional<Stage> saved_at_stage;  ///< of the checkpoint of this step; none if one is still needed
  bool may_have_diverged = false;

 private:
  static constexpr auto kTimeBetweenCheckpoints = std::chrono::minutes(10);

  struct Saving {
    Index step;
    bool is_needed_later;  // as the best or the first weights
  };

  Job& job_;
  const JobSettings& settings_;
  RunFolder& folder_;
  WarningLog& warnings_;
  const Communicator& world_;
  RunState& state_;
  const Index& step_;
  std::function<Needs()> needs_;
  std::optional<Saving> saving_;  // the checkpoint that is not on disk yet
  std::optional<Index> saved_as_best_;
  std::chrono::steady_clock::time_point saved_at_ = std::chrono::steady_clock::now();
};

}  // namespace shardgrad::detail
