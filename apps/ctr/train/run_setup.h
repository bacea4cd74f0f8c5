#pragma once

#include "shardgrad/apps/ctr/train/run_folder.h"
#include "shardgrad/apps/ctr/train/run_state.h"

namespace shardgrad::ctr::detail {

/// A run that is ready for its next step: new, warm-started, continued or resumed.
struct Run {
  std::unique_ptr<Dataset> train, eval;
  ModelCard card;
  std::unique_ptr<Network> network;
  RunState state;
  bool resumed = false;
};

/// A collective, which also completes `flags`.
Run set_up_run(const ModelType& type, const std::string& program, TrainFlags& flags, RunFolder& folder,
               const Communicator& world);

}  // namespace shardgrad::ctr::detail
