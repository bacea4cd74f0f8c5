#pragma once

#include <unordered_map>

#include "shardgrad/apps/retrieval/model/known_log.h"
#include "shardgrad/apps/retrieval/train/negatives.h"

namespace shardgrad::retrieval {

/// The training batches. In each epoch, each lane shuffles its own examples and spreads them evenly over the
/// steps.
class Feed {
 public:
  /// A collective. The examples are the events of the log in hand. All that it is given must outlive it.
  Feed(const KnownLog& log, const Recipe& recipe, std::optional<double> half_life, const TrainConfig& config,
       Network& network);

  /// In an epoch. There are no steps if there are no examples.
  Index examples() const { return examples_; }
  Index steps() const { return steps_; }

  /// A collective: the batch of `step`, counted from 0.
  PreparedBatch<TrainingBlock> prepare(Index step);
  /// The same for the step that is to be trained now. The one after it is prepared while that waits.
  PreparedBatch<TrainingBlock> advance_to(Index step);

 private:
  /// Consecutive targets among a user's items, up to `end`: one, or as many as the network reads at once.
  struct Window {
    std::uint32_t user, end;
  };
  struct Lane {
    std::span<const User> users;
    Index examples = 0;
    Index epoch = -1;
    std::vector<Window> windows;     // in that epoch's order
    std::vector<Index> step_starts;  // among them
  };

  // The first item of a history has nothing to be predicted from.
  Index first_target() const { return network_->history_length() > 0 ? 1 : 0; }
  void add_windows(const User& user, std::uint32_t number, std::vector<Window>& windows) const;
  double weight_of(const Event& event) const;
  Index window_start(Index end) const {
    return std::max(first_target(), end - std::max<Index>(1, network_->history_length()));
  }
  void fetch_item_features(const std::vector<User>& users, const Catalogue& items);
  void shuffle(Lane& lane, Index number, Index epoch) const;
  TrainingBlock block_of(Index step, Index number, const Negatives& negatives);

  Network* network_;
  double now_;
  std::optional<double> half_life_;
  double mean_weight_ = 1;
  NegativeSampler sampler_;
  Random random_;
  std::vector<Lane> lanes_;  // those of other ranks are empty
  std::unordered_map<Index, std::vector<Index>>
      item_features_;  // of the items of this rank's users, if they have any
  Index examples_ = 0, steps_ = 0, most_in_block_ = 0;
  PreparedBatch<TrainingBlock> next_;
  Index next_step_ = -1;
};

}  // namespace shardgrad::retrieval
