#pragma once

#include "shardgrad/apps/retrieval/train/report.h"

namespace shardgrad::retrieval {

struct TrainingData {
  Dataset train, eval;
};

/// Trains as train_retrieval does, but prints nothing and handles no signal. A collective, with the same
/// configuration and data on every rank. Data that is left empty is that of the configuration, or of the run
/// that is resumed.
Summary train(TrainConfig config, TrainingData data, Observer& observer, const Communicator& world);

}  // namespace shardgrad::retrieval
