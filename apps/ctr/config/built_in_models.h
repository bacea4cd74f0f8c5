#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/apps/ctr/model.h"

namespace shardgrad::ctr::detail {

struct RunFacts;

/// What the trainer's defaults and checks must know of a model.
struct ModelTraits {
  bool is_shallow = false;           ///< it has no hidden layer
  bool has_linear_weights = false;   ///< each id has a weight that adds straight to the output
  bool damps_rare_ids = false;       ///< on small data, Adagrad starts from a larger accumulator
  bool only_multiplies_ids = false;  ///< an id reaches the output only in products with other vectors
  bool needs_history = false;        ///< a list that shares another column's ids
  bool takes_extra_labels = false;
  bool learns_a_funnel = false;  ///< each extra label can only follow a positive one before it
};

struct BuiltInModel {
  const char* name;
  AnyModel (*make)(const TrainConfig::Model& model, const Scope& vars, const Schema& schema);
  ModelTraits traits;
  const char* own_setting = "";  ///< which only some models take
  /// Settles the settings in which it differs from the others; null if there are none.
  void (*derive_defaults)(TrainConfig& config, const RunFacts& facts);
};

std::span<const BuiltInModel> built_in_models();

inline Settings sizes_of(const TrainConfig::Model& model) {
  return {.dim = *model.dim, .hidden = *model.hidden, .dropout = *model.dropout};
}

}  // namespace shardgrad::ctr::detail
