#pragma once

// Making a configuration whole: the checks of what was given, and the defaults for what was not.

#include "shardgrad/apps/ctr/config/built_in_models.h"
#include "shardgrad/apps/ctr/train.h"
#include "shardgrad/io/schema/schema.h"
#include "shardgrad/io/sources/order.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// All that a default may depend on. Ranks and threads are not among it.
struct RunFacts {
  Index rows;
  const DataSchema* schema;
  Index scanned_rows;                   ///< that an epoch steps through
  const BuiltInModel* model = nullptr;  ///< null for a user's

  ModelTraits traits() const { return model != nullptr ? model->traits : ModelTraits(); }
};

template <class T>
void unless_set(std::optional<T>& setting, std::type_identity_t<T> value) {
  if (!setting) setting = value;
}

/// From here on the defaults favour speed.
constexpr Index kLargeDataRows = 800'000;

Index usual_batch_size(Index rows);

/// Settles the settings that were left open, but for those of the held-out rows.
void derive_defaults(TrainConfig& config, const RunFacts& facts);

// These take a configuration that has been settled.
Batching batching_of(const TrainConfig& config, Index scanned_rows);
/// The most steps that the run will take.
Index total_steps(const TrainConfig& config, const Batching& batching);

/// Whether a run that starts after `done` steps of the schedule begins that anew: it would run out, or counts
/// epochs.
bool restarts_schedule(const TrainConfig& config, Index done, const Batching& batching);

/// Throws for settings that make no sense together. Call it once they have been inherited.
void check_combinations(const TrainConfig& config, bool has_eval);

/// Makes the configuration name the data, earlier runs and files of vectors by paths that hold in any folder.
void settle_paths(TrainConfig& config, TrainingData& data);

}  // namespace shardgrad::ctr::detail
