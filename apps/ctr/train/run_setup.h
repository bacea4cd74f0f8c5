#pragma once

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/train.h"
#include "shardgrad/apps/ctr/train/run_state.h"
#include "shardgrad/apps/ctr/train/validation.h"
#include "shardgrad/apps/runs/run_folder.h"

namespace shardgrad::ctr::detail {

/// A run that is ready for its next step: new, warm-started, continued or resumed.
struct Run {
  std::shared_ptr<const Source> train, eval;
  ModelCard card;
  std::unique_ptr<Network> network;
  RunState state;
  bool resumed = false;            ///< from a checkpoint
  bool has_new_changes = false;    ///< which that checkpoint does not hold yet
  bool ends_here = false;          ///< it was resumed with a total that it has already reached
  std::vector<std::string> notes;  ///< on what was loaded
  bool starts_from_model = false;  ///< all of one, for the same label, and has not been resumed since
  std::optional<Fit> its_own_fit;  ///< that model's

  /// The settings, the card and what the data holds: all of a checkpoint's metadata that never changes.
  Metadata description(const RunSettings& settings) const;
  /// A collective: of the held-out rows, or else of `eval`. Null if there are neither.
  std::unique_ptr<Validation> steering_validation(const TrainConfig& config, const Communicator& world) const;
};

/// A collective, which also completes `settings`. Data that is given as paths is in there, and not in `data`.
Run set_up_run(const ModelRegistry& models, RunSettings& settings, const TrainingData& data,
               RunFolder& folder, const Communicator& world);

}  // namespace shardgrad::ctr::detail
