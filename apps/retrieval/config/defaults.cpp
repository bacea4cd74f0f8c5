#include "shardgrad/apps/retrieval/config/settings.h"

#include <bit>
#include <functional>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::retrieval {
namespace {

using namespace shardgrad::detail;

// A small log still gets a hundred steps an epoch, and a large one enough blocks for many cores.
Index batch_size_for(Index rows) {
  const auto steps_of = [&](Index steps) {
    return static_cast<Index>(std::bit_floor<std::uint64_t>(rows / steps));
  };
  return std::clamp<Index>(std::max(std::min<Index>(steps_of(128), 1024), steps_of(4096)), 64, 16'384);
}

}  // namespace

void check_combinations(const TrainConfig& config) {
  const TrainConfig::Columns& columns = config.columns;
  std::vector<std::string> features = *columns.user_features;
  features.insert(features.end(), columns.item_features->begin(), columns.item_features->end());
  if (!features.empty() && !config.is(Architecture::two_tower))
    refuse("`user_features` and `item_features` need `model two_tower`");

  std::vector<std::string> all = features;
  all.insert(all.end(), {*columns.user, *columns.item});
  if (columns.time) all.push_back(*columns.time);
  for (const std::string& name : all) {
    if (name.empty()) refuse("the name of a column cannot be empty");
    if (std::ranges::count_if(all, std::bind_front(same_name, name)) > 1)
      refuse("column {} is named twice among `user`, `item`, `time`, `user_features` and `item_features`",
             quote(name));
  }

  std::vector<std::string> described = *columns.categorical;
  for (const ListColumn& list : *columns.multi) described.push_back(list.column);
  for (const std::string& name : described) {
    if (std::ranges::none_of(features, std::bind_front(same_name, name)))
      refuse(
          "`categorical` and `multi` are for features, but column {} is not among `user_features` or "
          "`item_features`",
          quote(name));
  }

  if (config.is(Architecture::sasrec) && !columns.time)
    refuse("`model sasrec` needs `time`, the column that puts a user's rows in order");
  if (config.is(Architecture::sasrec) && *config.model.dim % *config.model.heads != 0)
    refuse("`heads {}` does not divide `dim {}`", *config.model.heads, *config.model.dim);
}

void derive_defaults(TrainConfig& config, Index rows) {
  if (!config.model.temperature) config.model.temperature = config.is(Architecture::sasrec) ? 0.1 : 0.125;
  // A small log's Recall is noisy, and its epochs cost little.
  if (!config.validation.patience) config.validation.patience = std::clamp<Index>(2'000'000 / rows, 4, 10);

  TrainConfig::Training& training = config.training;
  if (!training.batch_size) training.batch_size = batch_size_for(rows);
  if (!training.block_size) training.block_size = std::clamp<Index>(*training.batch_size / 4, 1, 256);
  // Gradients are those of a batch's mean.
  if (!training.initial_accumulator)
    training.initial_accumulator = 1 / static_cast<double>(*training.batch_size);
}

void derive_intervals(TrainConfig& config, Index epoch_steps) {
  // An epoch of a tiny log changes too little to be judged.
  constexpr Index kLeastSteps = 50;
  const Index whole_epochs = (kLeastSteps + epoch_steps - 1) / epoch_steps * epoch_steps;
  if (!config.validation.eval_every && config.holds_out()) config.validation.eval_every = whole_epochs;
  if (!config.run.log_every) config.run.log_every = std::min<Index>(whole_epochs, 1000);
}

Index blocks_in_batch(const TrainConfig& config) {
  const Index block_size = config.training.block_size.value();
  return (config.training.batch_size.value() + block_size - 1) / block_size;
}

}  // namespace shardgrad::retrieval
