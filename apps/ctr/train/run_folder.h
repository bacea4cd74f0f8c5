#pragma once

#include "shardgrad/apps/ctr/config/run_settings.h"
#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/summary.h"
#include "shardgrad/apps/ctr/train/run_state.h"
#include "shardgrad/apps/ctr/train/start_record.h"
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
  const std::filesystem::path& path() const { return path_; }
  const CheckpointSeries& checkpoints();
  StartRecord start_record() const { return {path_, communicator_}; }
  /// Records the settings that a new run was given.
  void begin_anew(const RunSettings& settings);
  /// Takes that back, for a run that has failed before its first step.
  void withdraw_if_new();
  void discard_checkpoint(Index step);

  /// Writes config.toml, removes the summary, whose presence means finished, and cuts the logs back to
  /// `state`.
  void start(const RunSettings& settings, const Network& network, const RunState& state);
  /// Returns the size of metrics.jsonl.
  Index log(const Progress& progress);
  void log_weights(const VariableStore& store);
  void sync_logs();
  void finish(const VariableStore& store, const Metadata& model, const Summary& summary);

 private:
  void on_first_rank(const std::function<void()>& work) const;

  Communicator communicator_;
  std::filesystem::path path_, scratch_;
  std::optional<CheckpointSeries> checkpoints_;
  std::optional<TensorBoard> board_;
  File metrics_;
  Index metrics_bytes_ = 0;
  std::optional<Metadata> begun_with_;
};

}  // namespace shardgrad::ctr::detail
