#pragma once

#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/apps/runs/setting_history.h"
#include "shardgrad/core/base/file.h"
#include "shardgrad/io/checkpoint_series.h"
#include "shardgrad/io/tensorboard.h"

namespace shardgrad::detail {

/// A line of metrics.jsonl, and TensorBoard's tags and values.
struct LogLine {
  std::string json;
  std::vector<std::pair<std::string, double>> scalars;
};

/// A collective: how the run in a folder was started, or nothing if none was.
std::optional<Record> read_start(const RunPaths& run, const SettingHistory& settings,
                                 const Communicator& world);

/// The files of a run. Without `out` it writes only checkpoints, to a scratch folder that goes with it.
/// All functions are collectives.
class RunFolder {
 public:
  /// Takes the folder for this run. Throws if it holds another and `resume` was not given.
  RunFolder(std::filesystem::path out, bool resume, const Communicator& world);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  bool is_kept() const { return !paths_.folder.empty(); }
  const RunPaths& paths() const { return paths_; }
  const CheckpointSeries& checkpoints();
  /// The run's folder, or else the scratch folder.
  std::filesystem::path working_folder();

  /// For a run that is resumed without a checkpoint: how it was started, if that still holds.
  std::optional<Record> earlier_start(const SettingHistory& settings) const;
  void record_start(const Record& record) const;
  /// The same for the settings that a new run was given.
  void begin_anew(const Record& given);
  /// Takes that back, for a run that has failed before its first step. Local, since the error may be.
  void withdraw_if_new();

  /// Removes the summary, whose presence means finished, and writes config.toml.
  void mark_unfinished(const std::string& config) const;
  /// Cuts the logs back to where a checkpoint found them. TensorBoard gets the `graph` of a new run.
  void open_logs(Index metrics_bytes, Index last_plotted, const std::vector<GraphNode>& graph);
  /// Returns the size of metrics.jsonl.
  Index log(Index step, const LogLine& line);
  void log_weights(const VariableStore& store, Index step);
  void sync_logs();

  /// Starts to save a checkpoint, and keeps the newest `keep` and that of step `spared`, which may be -1.
  void start_saving(const VariableStore& store, Index step, const SaveOptions& options, Index keep,
                    Index spared, std::optional<Index> expendable);
  /// Takes that save further, or to its end. Returns whether it is over.
  bool finish_saving(bool waits);
  /// Checks every byte, since a restore that fails midway would take the last model with it. Sets `damage` if
  /// it returns nothing.
  std::optional<Checkpoint> open_intact(const std::filesystem::path& path, std::string& damage) const;
  /// The checkpoint of the run's best step, or else the model/ of a run that had finished before. If both are
  /// lost it warns and returns nothing, unless the last step would replace another model.
  std::optional<Checkpoint> open_best(Index best_step, Index last_step);
  void discard_checkpoint(Index step);

  void finish(const VariableStore& store, const Record& record, const std::string& summary_json);

 private:
  // Does nothing without a folder.
  void if_kept(const std::function<void()>& work_of_first_rank) const;

  Communicator world_;
  RunPaths paths_;
  std::filesystem::path scratch_;
  std::optional<CheckpointSeries> checkpoints_;
  std::optional<TensorBoard> board_;
  File metrics_;
  Index metrics_bytes_ = 0;
  std::optional<Record> begun_with_;
};

}  // namespace shardgrad::detail
