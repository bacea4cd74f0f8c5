#pragma once

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/apps/ctr/network/memory_budget.h"
#include "shardgrad/apps/ctr/network/model_card.h"

namespace shardgrad::ctr::detail {

/// The value of `statistics` that turns them off.
constexpr const char* kNoStatistics = "none";
/// The names that the setting gives, and none for that value.
std::vector<std::string> statistics_of(const TrainConfig& config);

/// A model and its variables.
struct BuiltModel {
  std::shared_ptr<Features> features;
  AnyModel functions;
  Precision precision;
};

std::shared_ptr<Features> make_features(const TrainConfig& config, const ModelCard& card,
                                        const StartingData& start, const VariableStore& store);

/// All that it takes to build a model. What it refers to must outlive it.
struct Blueprint {
  const ModelRegistry& models;
  const TrainConfig& config;
  const ModelCard& card;
  Communicator world;
  MemoryBudget& memory;
  StartingData start;
  bool will_be_restored = false;

  bool freezes(const std::string& variable) const;

  /// A collective that makes the model in a new store.
  BuiltModel build(const CreationHooks& hooks) const;
};

/// Gives the number of frozen pretrained vectors, which count towards `max_keys`. It may load them into the
/// model that it is shown, which is then thrown away.
using CountFrozenKeys = std::function<Index(const Features&)>;

/// A collective that builds the model, with the configured growth limits on each table that grows.
///
/// `max_keys` and `table_memory` are shared out by the tables' numbers of fields, which only building tells.
/// With either, the model is therefore first built without values, to be surveyed.
BuiltModel build_with_limits(const Blueprint& blueprint, const CountFrozenKeys& count_frozen_keys);

}  // namespace shardgrad::ctr::detail
