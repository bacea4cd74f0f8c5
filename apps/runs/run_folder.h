#pragma once

#include <chrono>

#include "shardgrad/apps/runs/setting_history.h"
#include "shardgrad/apps/runs/start_record.h"
#include "shardgrad/core/base/file.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/checkpoint_series.h"
#include "shardgrad/io/tensorboard.h"

namespace shardgrad::detail {

constexpr auto kTimeBetweenCheckpoints = std::chrono::minutes(10);

/// How far the logs had got when a checkpoint was saved.
struct LogPosition {
  Index metrics_bytes;
  Index last_plotted;
};

enum class Histograms : std::uint8_t { no, yes };

/// The files of a run. Without `out` it writes only checkpoints, to a scratch folder that goes with it.
/// All functions are collectives.
class RunFolder {
 public:
  /// Takes the folder for this run. Throws if it holds another and `resume` was not given.
  RunFolder(std::filesystem::path out, bool resume, const Communicator& communicator);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  bool is_kept() const { return !path_.empty(); }
  const std::filesystem::path& path() const { return path_; }
  const CheckpointSeries& checkpoints();
  StartRecord start_record() const { return {path_, communicator_}; }
  /// For a run that is resumed without a checkpoint: how it was started, if that still holds.
  std::optional<Metadata> earlier_start(const SettingHistory& settings) const;
  /// Records the settings that a new run was given.
  void begin_anew(const SettingHistory& settings);
  /// Takes that back, for a run that has failed before its first step.
  void withdraw_if_new();
  void discard_checkpoint(Index step);

  /// Writes config.toml, removes the summary, whose presence means finished, and cuts the logs back.
  void start(const SettingHistory& settings, Index keep, LogPosition position,
             const std::function<std::vector<GraphNode>()>& graph = {});
  /// A line of metrics.jsonl, and TensorBoard's tags and values. Returns the size of that file.
  Index log(Index step, const std::string& json, const std::vector<std::pair<std::string, double>>& scalars);
  void log_weights(const VariableStore& store, Index step);

  /// Saves a checkpoint, and keeps that of `spared`, which may be -1. If the logs cannot be written first, it
  /// saves all the same and returns their error.
  [[nodiscard]] std::optional<Error> save(const VariableStore& store, Index step, const Metadata& metadata,
                                          Index spared, Histograms histograms);
  /// Calls `save_run` for a run that `error` has ended. Returns what to add to the error's message.
  std::string save_after(const Error& error, const std::function<void()>& save_run);
  void finish(const VariableStore& store, const Metadata& model, const std::string& summary_json);

 private:
  void on_first_rank(const std::function<void()>& work) const;
  void sync_logs();

  Communicator communicator_;
  std::filesystem::path path_, scratch_;
  std::optional<CheckpointSeries> checkpoints_;
  std::optional<TensorBoard> board_;
  File metrics_;
  Index metrics_bytes_ = 0;
  std::optional<Metadata> begun_with_;
};

/// Throws `error` again with `outcome` after its message and, if numbers were not finite, the `remedy`.
[[noreturn]] void rethrow_with_advice(const Error& error, const std::string& remedy,
                                      const std::string& outcome);

}  // namespace shardgrad::detail
