#pragma once

#include "shardgrad/apps/ctr/model.h"
#include "shardgrad/apps/ctr/observer.h"

namespace shardgrad::ctr {

/// Either may be left empty, for the paths in the configuration or in the run that is resumed.
struct TrainingData {
  Dataset train;
  Dataset eval;
};

/// Trains a built-in model or a plug-in's, as train_ctr does. It prints nothing, handles no signal and ends
/// no process.
///
/// A collective, with the same configuration and data on every rank. A mistake in either throws an
/// `InputError` that names the setting or the row, on every rank.
Summary train(const TrainConfig& config, const TrainingData& data, Observer& observer,
              const Communicator& world = {});

namespace detail {
Summary train_own(ModelType type, const TrainConfig& config, const TrainingData& data, Observer& observer,
                  const Communicator& world);
}

/// The same for a model of your own, with its `Options` if it has any.
template <class Model, class... Options>
Summary train(const TrainConfig& config, const TrainingData& data, Observer& observer,
              const Communicator& world = {}, const Options&... options) {
  return detail::train_own(detail::type_of<Model>(options...), config, data, observer, world);
}

}  // namespace shardgrad::ctr
