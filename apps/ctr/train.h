#pragma once

#include "shardgrad/apps/ctr/observer.h"

namespace shardgrad::ctr {

/// Either may be left empty, for the paths in the configuration or in the run that is resumed.
struct TrainingData {
  Dataset train;
  Dataset eval;
};

/// Trains a built-in model, as train_ctr does. It prints nothing, handles no signal and ends no process.
///
/// A collective, with the same configuration and data on every rank. A mistake in either throws an
/// `InputError` that names the setting or the row, on every rank.
Summary train(const TrainConfig& config, const TrainingData& data, Observer& observer,
              const Communicator& world = {});

}  // namespace shardgrad::ctr
