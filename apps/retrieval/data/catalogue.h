#pragma once

#include "shardgrad/apps/retrieval/data/history.h"

namespace shardgrad::retrieval {

struct Item {
  Index key = 0;
  Index count = 0;          ///< of its rows, those of earlier runs too
  Index earlier_count = 0;  ///< of those among them that are in no history
  std::string token;
  std::vector<Index> features;
  Index first_row = 0;  ///< in the data that it was read from; it is neither sent nor saved
};

/// Items, each on the rank that is the `owner_of` its key. Every rank has all keys.
class Catalogue {
 public:
  Catalogue() = default;
  /// A collective.
  Catalogue(std::vector<Item> mine, Communicator world);

  /// Sorted by key. An item's place is its position here.
  const std::vector<Item>& mine() const { return mine_; }
  /// Null if it is not among them.
  const Item* find(Index key) const;
  /// An item's number is its position among all ranks' items, and so the same on any ranks. -1 for no item.
  Index number_of(Index key) const;
  /// -1 for an item of another rank, too.
  Index place_of(Index key) const;
  /// On all ranks.
  Index size() const { return std::ssize(keys_); }
  /// How many items the ranks before this one have.
  Index items_before() const { return items_before_; }
  const Communicator& world() const { return world_; }

  // The others are collectives, in which each rank passes its own keys or users. All must be of items.

  std::vector<Item> fetch(std::span<const Index> keys) const;
  /// By place: the sum of `amount` over each item's events.
  Words tally(const std::vector<User>& users, const std::function<Index(const Event&)>& amount) const;
  /// With the counts of these users' events, and without the items that have no row.
  Catalogue counted_in(const std::vector<User>& users) const;

  /// Makes the variables under catalogue/, so that each checkpoint of the store holds the items.
  void put_into(const VariableStore& store) const;
  static Catalogue load(const Checkpoint& checkpoint, const Communicator& world);

 private:
  std::vector<Item> mine_;
  Words keys_;
  Words range_starts_;  // keys are hashes, so each of so many equal ranges has only a few
  Communicator world_;
  Index items_before_ = 0;
};

}  // namespace shardgrad::retrieval
