#pragma once

#include "shardgrad/apps/retrieval/config/table.h"
#include "shardgrad/apps/retrieval/rank/metrics.h"
#include "shardgrad/apps/runs/early_stopping.h"
#include "shardgrad/apps/runs/run_folder.h"

namespace shardgrad::retrieval {

/// What a checkpoint holds of a run beside its variables and settings.
///
/// A run that stops early has two phases. The first trains without the held-out rows, to find how long
/// training helps. The refit then starts again from the same weights, and trains as many epochs on all rows.
/// The store's step starts again too, but `step`, which numbers checkpoints and logs, goes on.
struct RunState {
  Index first_step = 0;  ///< that of the model that the run began from
  Index step = 0;
  Index refit_from = -1;  ///< the step at which the refit began
  double refit_epochs = 0;
  Index reported_step = 0;  ///< the last that has been validated and logged, as far as that was due
  Index examples = 0;
  double seconds = 0, step_seconds = 0;
  double window_loss = 0, last_loss = -1;  ///< the sum since the last line of metrics, and that line's mean
  Index window_rows = 0;
  EarlyStopping validations;
  Metrics validated;  ///< of the best model; or of the last, if the run does not stop early
  Index metrics_bytes = 0;
  Index fused_multiply_add = 0;
  std::vector<std::string> changes, warnings;

  template <class Visit>
  void for_each_field(Visit visit) {
    visit("first_step", first_step);
    visit("step", step);
    visit("refit_from", refit_from);
    visit("refit_epochs", refit_epochs);
    visit("reported_step", reported_step);
    visit("examples", examples);
    visit("seconds", seconds);
    visit("step_seconds", step_seconds);
    visit("window_loss", window_loss);
    visit("window_rows", window_rows);
    visit("last_loss", last_loss);
    validations.for_each_field(visit);
    visit("validated_users", validated.users);
    visit("unknown_users", validated.unknown_users);
    visit("recall", validated.recall);
    visit("ndcg", validated.ndcg);
    visit("mrr", validated.mrr);
    visit("coverage", validated.coverage);
    visit("metrics_bytes", metrics_bytes);
    visit("fused_multiply_add", fused_multiply_add);
    visit("changes", changes);
    visit("warnings", warnings);
  }
};

/// A run that is ready for its next step: new, warm-started, continued or resumed.
struct Run {
  LogSchema schema;
  std::vector<User> users, eval_users;  ///< of this rank's lanes
  Index skipped_rows = 0;
  Catalogue catalogue;
  std::unique_ptr<Network> network;
  RunState state;
  bool resumed = false;
  bool has_new_changes = false;
  Metadata fingerprints;  ///< of the data

  /// All of a checkpoint's metadata that never changes.
  Metadata description(const RunSettings& settings) const;
  /// A collective that makes the network anew: with the weights of a checkpoint, or else with initial ones.
  void build(const TrainConfig& config, const Checkpoint* weights, const RestoreOptions& options = {});
};

struct TrainingData {
  Dataset train, eval;
};

/// A collective, which also completes `settings`. Data that is given as paths is in there, and not in `data`.
Run set_up_run(RunSettings& settings, const TrainingData& data, RunFolder& folder, const Communicator& world);

}  // namespace shardgrad::retrieval
