#include "shardgrad/apps/retrieval/config/settings.h"

#include <bit>
#include <functional>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/times.h"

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

std::vector<std::string> TrainConfig::Columns::named() const {
  std::vector<std::string> all = {*user, *item};
  if (time) all.push_back(*time);
  if (weight && !weight->empty()) all.push_back(*weight);
  for (const Names* names : {&user_features, &item_features})
    all.insert(all.end(), (*names)->begin(), (*names)->end());
  return all;
}

bool TrainConfig::reads_history() const {
  return model.own ? model.own->type.reads_history : is(Architecture::sasrec);
}

std::optional<bool> keeps_seen(const Defaulted<bool>& keep, const Defaulted<bool>& drop) {
  if (*keep && *drop) refuse("give `keep_seen` or `drop_seen`, not both");
  if (*keep || *drop || keep.is_set()) return *keep;
  return drop.is_set() ? std::optional(true) : std::nullopt;
}

std::optional<double> given_half_life(const TrainConfig& config, bool has_dates) {
  const std::string& text = config.model.half_life.value();
  if (text == "none") return std::nullopt;
  const double length = (has_dates ? seconds_in(text) : parse_number(text)).value_or(0);
  if (!(length > 0))
    refuse("`half_life`: {} is not {}, nor none", quote(text),
           has_dates ? "a span such as 7d, 12h or 30m" : "a positive number, as the times are");
  return length;
}

void check_combinations(const TrainConfig& config) {
  const TrainConfig::Columns& columns = config.columns;
  if ((columns.has_features() || !config.data.join->empty()) && !config.is(Architecture::two_tower) &&
      !config.is(Architecture::automatic) && !config.model.own)
    refuse("`user_features`, `item_features` and `join` need `model two_tower` or auto");
  const TrainConfig::Validation& validation = config.validation;
  if (keeps_seen(validation.keep_seen, validation.drop_seen) == false && config.is(Architecture::repeat))
    refuse("`model repeat` recommends only seen items, so it cannot take `drop_seen`");
  if (!columns.positive->empty() && columns.label_threshold)
    refuse("give `positive` or `label_threshold`, not both");
  if (validation.holdout && validation.holdout_by.value_or(HoldoutBy::time) != HoldoutBy::time)
    refuse("`holdout` cuts the log at a moment, so it goes only with `holdout_by time`");
  if (!columns.time &&
      (validation.holdout || validation.holdout_by.value_or(HoldoutBy::random) != HoldoutBy::random))
    refuse("`holdout` and `holdout_by` need `time`, the column that puts the rows in order");

  const std::vector<std::string> all = columns.named();
  for (const std::string& name : all) {
    if (name.empty()) refuse("the name of a column cannot be empty");
    if (std::ranges::count_if(all, std::bind_front(same_name, name)) > 1)
      refuse(
          "column {} is named twice among `user`, `item`, `time`, `weight`, `user_features` and "
          "`item_features`",
          quote(name));
  }

  if (config.reads_history() && !columns.time)
    refuse("`model {}` needs `time`, the column that puts a user's rows in order",
           config.model.own ? config.model.own->code.name : "sasrec");
  if (config.is(Architecture::sasrec) && *config.model.dim % *config.model.heads != 0)
    refuse("`heads {}` does not divide `dim {}`", *config.model.heads, *config.model.dim);
}

void derive_defaults(TrainConfig& config, Index rows) {
  // A small log's Recall is noisy, and its epochs cost little.
  const bool blends = config.is(Architecture::automatic);
  if (!config.validation.patience)
    config.validation.patience = std::clamp<Index>(2'000'000 / rows, 4, 10) / (blends ? 2 : 1);
  if (!config.validation.users) config.validation.users = blends ? 10'000 : 30'000;

  TrainConfig::Training& training = config.training;
  if (!training.contrast) training.contrast = config.reads_history() ? 1 : 1.1;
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
