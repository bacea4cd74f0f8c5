#include "shardgrad/apps/retrieval/train/feed.h"

#include <deque>

#include "shardgrad/apps/retrieval/config/settings.h"

namespace shardgrad::retrieval {

Feed::Feed(const KnownLog& log, const Recipe& recipe, std::optional<double> half_life,
           const TrainConfig& config, Network& network)
    : network_(&network),
      now_(recipe.now),
      half_life_(half_life),
      sampler_(log.items, config.training),
      random_(*config.training.seed),
      lanes_(blocks_in_batch(config)) {
  const std::vector<User>& users = log.users;
  const Communicator& world = log.items.world();
  const auto weight_in_log = [&](const Event& event) {
    return event.found == Found::in_model ? std::nullopt : std::optional(weight_of(event));
  };
  mean_weight_ = mean_over(users, weight_in_log, world);
  const auto lane_of = [&](const User& user) { return owner_of(user.key, std::ssize(lanes_)); };
  Index largest_lane = 0;
  for (Index number = 0; number < std::ssize(lanes_); ++number) {
    Lane& lane = lanes_[number];
    lane.users = std::ranges::equal_range(users, number, {}, lane_of);
    for (const User& user : lane.users) add_windows(user, 0, lane.windows);
    for (const Window& window : lane.windows) lane.examples += window.end - window_start(window.end);
    examples_ += lane.examples;
    largest_lane = std::max(largest_lane, lane.examples);
  }
  examples_ = world.sum(examples_);
  const Index batch_size = config.training.batch_size.value();
  steps_ = (examples_ + batch_size - 1) / batch_size;
  most_in_block_ = world.max(largest_lane) / std::max<Index>(1, steps_) + 1 + network.history_length();
  network.show_graph_of(users);
  if (!config.columns.item_features->empty()) fetch_item_features(users, log.items);
}

// A window that ends in this log may reach back into an earlier one, whose rows are then trained on again.
void Feed::add_windows(const User& user, std::uint32_t number, std::vector<Window>& windows) const {
  for (Index end = std::ssize(user.events); end > first_target();) {
    const bool is_in_log = user.events[end - 1].found != Found::in_model;
    if (is_in_log) windows.push_back({number, static_cast<std::uint32_t>(end)});
    end = is_in_log ? window_start(end) : end - 1;
  }
}

// Old rows still teach what users like.
double Feed::weight_of(const Event& event) const {
  constexpr double kLeastShare = 0.002;
  return event.weight * std::max(kLeastShare, fading(now_ - event.time, half_life_));
}

// A target must have the features that it has as a negative, or they alone would give it away.
void Feed::fetch_item_features(const std::vector<User>& users, const Catalogue& items) {
  std::vector<Index> keys;
  for (const User& user : users) {
    for (const Event& event : user.events) {
      if (item_features_.try_emplace(event.item).second) keys.push_back(event.item);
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
  for (std::uint32_t user = 0; user < lane.users.size(); ++user) add_windows(lane.users[user], user, windows);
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
  std::deque<Words> histories;
  std::vector<float> weights;
  for (Index i = lane.step_starts[step % steps_]; i < lane.step_starts[step % steps_ + 1]; ++i) {
    const User& user = lane.users[lane.windows[i].user];
    const Index end = lane.windows[i].end;
    users.push_back(network_->subject_of(user, end - 1, histories.emplace_back()));
    for (Index target = window_start(end); target < end; ++target) {
      const Index key = user.events[target].item;
      weights.push_back(static_cast<float>(weight_of(user.events[target]) / mean_weight_));
      targets.push_back({key, item_features_.empty() ? std::span<const Index>() : item_features_.at(key)});
    }
  }
  // In a loop of its own, so that the cache misses above overlap.
  std::vector<Index> hits;
  for (const Subject& target : targets) {
    const auto hit = std::ranges::lower_bound(drawn, target.key);
    hits.push_back(hit != drawn.end() && *hit == target.key ? hit - drawn.begin() : -1);
  }
  return {subjects_of(users), subjects_of(targets), negatives, Tensor::of(weights), Tensor::of(hits)};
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
