#pragma once

#include "shardgrad/apps/ctr/config/run_settings.h"
#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/summary.h"
#include "shardgrad/core/base/file.h"
#include "shardgrad/io/checkpoint_series.h"
#include "shardgrad/io/tensorboard.h"

namespace shardgrad::ctr::detail {

/// The files of a run. Without `out` it writes only checkpoints, to a scratch folder that goes with it.
/// All functions are collectives.
class RunFolder {
 public:
  /// Takes the folder for this run. Throws if it holds another and `resume` was not given.
  RunFolder(const TrainConfig::Run& run, const Communicator& communicator);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  bool is_kept() const { return !path_.empty(); }
  const CheckpointSeries& checkpoints();

  /// Writes config.toml, and cuts the logs back to a checkpoint's step and `metrics_bytes`.
  void start(const RunSettings& settings, const Network& network, Index metrics_bytes);
  /// Removes the summary of a run that is being made longer, since its presence means finished.
  void mark_unfinished() const;
  /// `plots` is false for a line that TensorBoard already has.
  void log(const Progress& progress, bool plots);
  void log_weights(const VariableStore& store);
  /// Makes the logs durable, and returns the size of metrics.jsonl.
  Index sync_logs();

  /// Whether the folder held the summary of a finished run at the start.
  bool was_finished() const { return was_finished_; }
  void finish(const VariableStore& store, const Metadata& model, const Summary& summary) const;

 private:
  void on_first_rank(const std::function<void()>& work) const;

  Communicator communicator_;
  std::filesystem::path path_, scratch_;
  std::optional<CheckpointSeries> checkpoints_;
  std::optional<TensorBoard> board_;
  File metrics_;
  Index metrics_bytes_ = 0;
  bool was_finished_ = false;
};

}  // namespace shardgrad::ctr::detail
