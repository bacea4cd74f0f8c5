#include "shardgrad/apps/retrieval/train/feed.h"

#include "shardgrad/apps/retrieval/config/settings.h"

namespace shardgrad::retrieval {

Feed::Feed(const std::vector<User>& users, Rows rows, const Catalogue& items,
           const std::vector<Index>& counts, const TrainConfig& config, Network& network)
    : network_(&network),
      rows_(rows),
      sampler_(items, counts, config.training),
      random_(*config.training.seed),
      lanes_(blocks_in_batch(config)) {
  const Communicator& world = items.world();
  const auto lane_of = [&](const User& user) { return owner_of(user.key, std::ssize(lanes_)); };
  Index largest_lane = 0;
  for (Index number = 0; number < std::ssize(lanes_); ++number) {
    Lane& lane = lanes_[number];
    lane.users = std::ranges::equal_range(users, number, {}, lane_of);
    for (const User& user : lane.users) lane.examples += items_of(user) - first_target();
    examples_ += lane.examples;
    largest_lane = std::max(largest_lane, lane.examples);
  }
  examples_ = world.sum(examples_);
  const Index batch_size = config.training.batch_size.value();
  steps_ = (examples_ + batch_size - 1) / batch_size;
  most_in_block_ = world.max(largest_lane) / std::max<Index>(1, steps_) + 1 + network.history_length();
  if (!config.columns.item_features->empty()) fetch_item_features(users, items);
}

// A target must have the features that it has as a negative, or they alone would give it away.
void Feed::fetch_item_features(const std::vector<User>& users, const Catalogue& items) {
  std::vector<Index> keys;
  for (const User& user : users) {
    for (const Index key : user.items) {
      if (item_features_.try_emplace(key).second) keys.push_back(key);
    }
  }
  constexpr Index kKeysAtOnce = Index{1} << 15;
  in_pieces(items.world(), std::ssize(keys), kKeysAtOnce, [&](Index first, Index size) {
    for (Item& item : items.fetch(std::span(keys).subspan(first, size)))
      item_features_[item.key] = std::move(item.features);
  });
}

void Feed::shuffle(Lane& lane, Index number, Index epoch) const {
  std::vector<Window>& windows = lane.windows;
  windows.clear();
  for (std::uint32_t user = 0; user < lane.users.size(); ++user) {
    for (Index end = items_of(lane.users[user]); end > first_target(); end = window_start(end))
      windows.push_back({user, static_cast<std::uint32_t>(end)});
  }
  const Random random = random_.fork("order").fork(epoch).fork(number);
  for (std::size_t i = windows.size(); i > 1; --i) std::swap(windows[i - 1], windows[random.below(i, i)]);

  // A window goes to the step in whose share of the examples it starts.
  lane.step_starts.clear();
  Index examples_before = 0;
  for (Index i = 0; i < std::ssize(windows); ++i) {
    lane.step_starts.resize(static_cast<Index>(Wide(examples_before) * steps_ / lane.examples) + 1, i);
    examples_before += windows[i].end - window_start(windows[i].end);
  }
  lane.step_starts.resize(steps_ + 1, std::ssize(windows));
  lane.epoch = epoch;
}

TrainingBlock Feed::block_of(Index step, Index number, const Negatives& negatives) {
  Lane& lane = lanes_[number];
  if (lane.epoch != step / steps_) shuffle(lane, number, step / steps_);
  const std::span<const Index> drawn = negatives.items.keys.span<Index>();
  std::vector<Subject> users, targets;
  for (Index i = lane.step_starts[step % steps_]; i < lane.step_starts[step % steps_ + 1]; ++i) {
    const User& user = lane.users[lane.windows[i].user];
    const Index end = lane.windows[i].end;
    users.push_back(network_->subject_of(user, std::span(user.items).first(end - 1)));
    for (Index target = window_start(end); target < end; ++target) {
      const Index key = user.items[target];
      targets.push_back({key, item_features_.empty() ? std::span<const Index>() : item_features_.at(key)});
    }
  }
  // In a loop of its own, so that the cache misses above overlap.
  std::vector<Index> hits;
  for (const Subject& target : targets) {
    const auto hit = std::ranges::lower_bound(drawn, target.key);
    hits.push_back(hit != drawn.end() && *hit == target.key ? hit - drawn.begin() : -1);
  }
  return {SideInputs(users), SideInputs(targets), negatives, Tensor::of(hits)};
}

PreparedBatch<TrainingBlock> Feed::prepare(Index step) {
  const Negatives negatives = sampler_.draw(random_.fork("negatives").fork(step));
  return network_->step().prepare_later({.blocks = std::ssize(lanes_), .block_size = most_in_block_},
                                        [=, this](Index number, const Declaration& ids) {
                                          TrainingBlock block = block_of(step, number, negatives);
                                          if (block.size() > 0) network_->declare(block, ids);
                                          return block;
                                        });
}

PreparedBatch<TrainingBlock> Feed::advance_to(Index step) {
  PreparedBatch<TrainingBlock> batch = next_step_ == step ? next_ : prepare(step);
  next_ = prepare(step + 1);
  next_step_ = step + 1;
  return batch;
}

}  // namespace shardgrad::retrieval
