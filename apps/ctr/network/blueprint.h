#pragma once

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/apps/ctr/network/memory_budget.h"
#include "shardgrad/apps/ctr/network/model_card.h"

namespace shardgrad::ctr::detail {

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

  bool freezes(const std::string& variable) const;

  /// A collective that makes the model in a new store.
  BuiltModel build(const CreationHooks& hooks) const;
};

}  // namespace shardgrad::ctr::detail
