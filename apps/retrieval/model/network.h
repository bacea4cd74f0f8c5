#pragma once

#include "shardgrad/apps/retrieval/data/catalogue.h"
#include "shardgrad/apps/retrieval/data/log_schema.h"
#include "shardgrad/apps/retrieval/model/sides.h"
#include "shardgrad/optim/block_step.h"

namespace shardgrad::retrieval {

/// The items that all examples of a batch are compared with, sorted by key.
struct Negatives {
  SideInputs items;
  Tensor log_weights;  ///< of how many items of the catalogue each stands for
};

/// An example is a user, or a history up to some entry, and the item that was taken.
struct TrainingBlock {
  SideInputs users, targets;
  Negatives negatives;
  Tensor weights;
  Tensor hits;  ///< where each target is among the negatives, or -1

  Index size() const { return targets.size(); }
};

struct Vectors {
  Index dim = 0;
  std::vector<float> values;  ///< a row for each subject
  std::vector<bool>
      is_known;  ///< whether the model has a row for its key or for an entry; if not, its vector is zero

  std::span<const float> row(Index i) const { return std::span(values).subspan(i * dim, dim); }
};

/// A model on the block step. One without towers has no weights, and knows nobody.
class Network {
 public:
  /// A collective.
  Network(const TrainConfig& config, const LogSchema& schema, const Communicator& world,
          const CreationHooks& hooks = {});

  const VariableStore& store() const { return store_; }
  BlockStep& step() { return step_; }
  /// The most items of a history that it reads; 0 if it reads none.
  Index history_length() const { return history_length_; }
  /// With the events before `end`. It may point into `storage`.
  Subject subject_of(const User& user, Index end, Words& storage) const;

  void declare(const TrainingBlock& block, const Declaration& ids) const;
  Var losses(const TrainingBlock& block) const;
  /// Whether a vector's length has overflowed, which makes it zero when it is normalised and leaves the loss
  /// finite.
  bool has_overflowed(const TrainingBlock& block) const;

  // The others are collectives, in which each rank passes its own subjects.

  Vectors user_vectors(std::span<const User* const> users);
  /// These have length 1.
  Vectors item_vectors(std::span<const Item> items);

  /// Takes all weights from a checkpoint, which must have them in the same shapes.
  void restore(const Checkpoint& checkpoint, const RestoreOptions& options = {}) const;

 private:
  Var of_users(const SideInputs& users) const {
    return l2_normalize(users_->vectors(users)) * (1 / temperature_);
  }
  Var of_items(const SideInputs& items) const { return l2_normalize(items_->vectors(items)); }
  using Forward = std::function<Tensor(const SideInputs&)>;
  Vectors vectors_of(const Side* side, std::span<const Subject> subjects, const Forward& forward);

  VariableStore store_;
  BlockStep step_;
  Index dim_, history_length_;
  double temperature_, contrast_;
  std::unique_ptr<Side> items_, users_;
};

}  // namespace shardgrad::retrieval
