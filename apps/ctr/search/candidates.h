#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/io/schema/schema.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// The user's settings, and some more.
struct Recipe {
  std::string flags;  ///< those that were added, for people
  TrainConfig config;

  /// With more settings, of which the user's win.
  Recipe with(const std::vector<std::pair<std::string, std::vector<std::string>>>& settings) const;
};

/// The recipe to try first, which needs no knowledge of the data.
Recipe first_recipe(const TrainConfig& given);

/// What the data suggests: `crosses` for models without statistics, and more `statistics` for the default
/// one.
struct Leads {
  std::vector<std::string> crosses, statistics;
};

/// Other families and settings, the most promising first. Some may come to the same.
std::vector<Recipe> other_recipes(const TrainConfig& given, const Leads& leads, const DataSchema& schema);

}  // namespace shardgrad::ctr::detail
