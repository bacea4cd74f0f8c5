#pragma once

// Items that the same users take. Item i leads to item j with the weight
//
//     the sum over their users u of  taken(u, j) / items(u)^0.8,  over  users(i)^0.5 users(j)^0.3
//
// where `taken` is at most 1, and less for a light or an old row, and `users` is the sum of those.

#include "shardgrad/apps/retrieval/data/clock.h"
#include "shardgrad/apps/retrieval/model/recipe.h"

namespace shardgrad::retrieval {

/// An item in a user's history. Its rows' weights are in units of the mean.
struct TakenItem {
  Index key;
  float weight, faded_weight;
  Index last_event;
};

/// Sorted by key.
std::vector<TakenItem> items_taken(const User& user, const Recipe& recipe, std::optional<double> half_life);

/// A collective. For each of `items.mine()`, its strongest neighbours as `packed` numbers and weights.
std::vector<Words> find_neighbours(const std::vector<User>& users, const Catalogue& items,
                                   const Recipe& recipe);

/// The neighbours of all items, as far as this rank owns them.
class Links {
 public:
  Links() = default;
  Links(Links&&) = default;
  Links& operator=(Links&&) = default;
  /// A collective.
  Links(std::vector<Words> neighbours, const Catalogue& items);

  /// As `packed` places and weights.
  std::span<const Index> from(Index number) const {
    return by_item_.empty() ? std::span<const Index>() : by_item_[number];
  }

 private:
  std::vector<Words> links_;  // by the rank that counted them
  std::vector<std::span<const Index>> by_item_;
};

}  // namespace shardgrad::retrieval
