#pragma once

#include "shardgrad/apps/retrieval/data/records.h"
#include "shardgrad/io/checkpoint.h"

namespace shardgrad::retrieval {

struct Item {
  Index key = 0;
  Index count = 0;          ///< of its rows, those of earlier runs too
  Index earlier_count = 0;  ///< those alone
  std::string token;
  std::vector<Index> features;
  Index first_row = 0;  ///< in the data that it was read from; it is neither sent nor saved
};

/// Items, each on the rank that is the `owner_of` its key.
class Catalogue {
 public:
  Catalogue() = default;
  /// A collective.
  Catalogue(std::vector<Item> mine, Communicator world);

  /// Sorted by key. An item's place is its position here.
  const std::vector<Item>& mine() const { return mine_; }
  /// Null if it is not among them.
  const Item* find(Index key) const;
  std::vector<Index> counts() const;
  /// On all ranks.
  Index size() const { return size_; }
  /// How many items the ranks before this one have.
  Index items_before() const { return items_before_; }
  const Communicator& world() const { return world_; }

  // The others are collectives, in which each rank passes its own keys. All must be of items.

  std::vector<Item> fetch(std::span<const Index> keys) const;
  /// Adds to `counts`, by place, how often the ranks name each item.
  void tally(std::span<const Index> keys, std::vector<Index>& counts) const;

  /// Makes the variables under catalogue/, so that each checkpoint of the store holds the items.
  void put_into(const VariableStore& store) const;
  static Catalogue load(const Checkpoint& checkpoint, const Communicator& world);

 private:
  std::vector<Words> send_to_owners(std::span<const Index> keys) const;

  std::vector<Item> mine_;
  Communicator world_;
  Index size_ = 0, items_before_ = 0;
};

/// A collective: the items of a log, with those that have an `earlier_count` in `before`.
Catalogue with_earlier_items(std::vector<Item> of_log, const Catalogue& before, const Communicator& world);

/// A collective: the sum of `value` over the ranks before this one.
Index sum_before(Index value, const Communicator& world);

}  // namespace shardgrad::retrieval
