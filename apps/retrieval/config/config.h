#pragma once

// The settings of train_retrieval and recommend, which docs/recommending.md explains. As with train_ctr, one
// that is left alone is inherited from the run that is resumed or continued, and failing that has its default
// or is derived.

#include <optional>
#include <string>
#include <vector>

#include "shardgrad/apps/run_options.h"
#include "shardgrad/core/defaulted.h"
#include "shardgrad/io/dataset.h"

namespace shardgrad::retrieval {

enum class Architecture : std::uint8_t {
  automatic,
  mf,
  two_tower,
  sasrec,
  popular,
  trending,
  repeat,
  neighbours,
  own,  ///< goes by the name of its program or plug-in
};

struct OwnTowers;
enum class HoldoutBy : std::uint8_t { time, last, random };

struct ListColumn {
  std::string column;
  char separator = ',';
};

struct TrainConfig {
  using Names = Defaulted<std::vector<std::string>>;

  struct Data {
    Names train, eval;
    Defaulted<Index> skip_bad_rows;
    TextLayout layout;
    Defaulted<std::vector<Join>> join;
  } data;

  struct Columns {
    Defaulted<std::string> user = Default{"user"};
    Defaulted<std::string> item = Default{"item"};
    std::optional<std::string> time;
    std::optional<TimeFormat> time_format;
    std::optional<std::string> label, weight;
    Names positive;
    std::optional<double> label_threshold;
    Names user_features, item_features, categorical, text;
    Defaulted<std::vector<ListColumn>> multi;

    bool has_features() const { return !user_features->empty() || !item_features->empty(); }
    /// All that are read, but the label.
    std::vector<std::string> named() const;
  } columns;

  struct Model {
    Defaulted<Architecture> architecture = Default{Architecture::automatic};
    std::shared_ptr<const OwnTowers> own;  ///< no setting: they take the place of the built-in towers
    std::optional<std::string> half_life;
    Defaulted<Index> dim = Default{64};
    Defaulted<double> temperature = Default{0.1};
    Defaulted<Index> length = Default{50};
    Defaulted<Index> layers = Default{2};
    Defaulted<Index> heads = Default{2};
    Defaulted<double> dropout = Default{0.3};
  } model;

  struct Training {
    std::optional<Index> epochs, steps;
    std::optional<Index> batch_size, block_size;
    Defaulted<Index> seed;
    Defaulted<double> lr = Default{0.1};
    Defaulted<double> dense_lr = Default{0.002};
    std::optional<double> initial_accumulator;
    std::optional<double> contrast;
    Defaulted<Index> negatives = Default{1024};
    Defaulted<double> popular_negatives = Default{0.5};
  } training;

  struct Validation {
    Defaulted<Index> top = Default{10};
    Defaulted<bool> keep_seen, drop_seen;
    std::optional<HoldoutSize> holdout;
    std::optional<HoldoutBy> holdout_by;
    Defaulted<bool> no_refit;
    std::optional<Index> users;
    std::optional<Index> eval_every, patience;
  } validation;

  RunOptions run;

  bool is(Architecture kind) const { return *model.architecture == kind; }
  bool has_towers() const {
    return is(Architecture::automatic) || is(Architecture::mf) || is(Architecture::two_tower) ||
           is(Architecture::sasrec) || is(Architecture::own);
  }
  bool reads_history() const;
  bool keeps_neighbours() const { return is(Architecture::automatic) || is(Architecture::neighbours); }
  bool stops_early() const { return !training.epochs && !training.steps; }
  bool holds_out() const {
    return stops_early() || *validation.no_refit || is(Architecture::automatic) || !has_towers();
  }
};

/// The longest list.
constexpr int kMostRanked = 100'000;

/// What is left unset is as in the model's run.
struct RecommendConfig {
  std::optional<Index> top;
  Defaulted<bool> keep_seen, drop_seen;
  std::optional<std::string> user, item, time;
  TextLayout layout;
  std::optional<Index> threads;
  bool strict = false;
  Defaulted<std::vector<Join>> join;
  /// For a server's call: the input's rows are in order and need no times, and a short or empty list is no
  /// mistake.
  bool is_request = false;
};

}  // namespace shardgrad::retrieval
