#pragma once

#include "shardgrad/apps/retrieval/model/neighbours.h"

namespace shardgrad::retrieval {

/// All that a model knows without a gradient, spread over the ranks. Every function is a collective.
struct KnownLog {
  std::vector<User> users;    ///< sorted by key
  bool has_histories = true;  ///< false for a model of a release that kept none
  Catalogue items;
  // By place among those.
  std::vector<float> popularity, trends;
  std::optional<std::vector<Words>> neighbours;  ///< if they are to be stored
  Links links;                                   ///< if they are to be ranked by

  std::vector<float> faded_counts(const Recipe& recipe, std::optional<double> half_life) const;
  /// Replaces `links` by those of `neighbours`, which are used up, or else counted.
  void link_neighbours(const Recipe& recipe);

  /// Makes the variables under catalogue/, histories/ and counts/.
  void put_into(const VariableStore& store) const;
  /// For ranking: its neighbours are only linked.
  static KnownLog load(const Checkpoint& checkpoint, const Communicator& world);
};

/// A collective: that of `weight` over all ranks' events. Events for which it gives nothing do not count.
double mean_over(const std::vector<User>& users,
                 const std::function<std::optional<double>(const Event&)>& weight, const Communicator& world);

}  // namespace shardgrad::retrieval
