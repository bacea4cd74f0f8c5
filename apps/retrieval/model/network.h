#pragma once

#include "shardgrad/apps/retrieval/data/catalogue.h"
#include "shardgrad/apps/retrieval/data/log_schema.h"
#include "shardgrad/apps/retrieval/towers.h"
#include "shardgrad/optim/block_step.h"

namespace shardgrad::retrieval {

/// A user or an item: its key, and the keys of its features or of the items in its history.
struct Subject {
  Index key;
  std::span<const Index> entries;
};

Subjects subjects_of(std::span<const Subject> each);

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

  /// Gives towers that read a graph that of these users.
  void show_graph_of(const std::vector<User>& users);
  Vectors user_vectors(std::span<const User* const> users);
  /// These have length 1, unless the towers have a loss of their own.
  Vectors item_vectors(std::span<const Item> items);

  /// Takes all weights from a checkpoint, which must have them in the same shapes.
  void restore(const Checkpoint& checkpoint, const RestoreOptions& options = {}) const;

 private:
  /// `Ids::users` or `Ids::items`.
  using Side = Ids;

  Ids entries_of(Side side) const {
    return side == Ids::items ? Ids::item_features : history_length_ > 0 ? Ids::items : Ids::user_features;
  }
  void declare(Ids kind, const Tensor& keys, const Declaration& ids) const;
  void declare(Side side, const Subjects& subjects, const Declaration& ids) const;
  void declare_graph(const Declaration& ids) const;
  std::vector<bool> have_rows(Ids kind, const Tensor& keys) const;
  Var vectors(Side side, const Subjects& subjects) const;
  Vectors vectors_of(Side side, std::span<const Subject> subjects);

  VariableStore store_;
  BlockStep step_;
  Index dim_, history_length_;
  double temperature_, contrast_;
  std::unique_ptr<detail::Needs> needs_ = std::make_unique<detail::Needs>();
  detail::AnyTowers towers_;
};

}  // namespace shardgrad::retrieval
