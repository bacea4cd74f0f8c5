#pragma once

// What a run says about itself. docs/formats.md explains the figures.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardgrad/apps/run_options.h"
#include "shardgrad/dist/metrics.h"

namespace shardgrad::ctr {

struct OutputScores {
  std::string name;
  Task task;
  Scores scores;
  std::vector<std::pair<std::string, double>> own_metrics;  ///< the model's, by name; `loss` is its own loss
  std::vector<std::string> lower_is_better;                 ///< among those
};

/// One entry for each output that has a target, the label's first.
using Evaluation = std::vector<OutputScores>;

/// Of the ids in scored rows' categorical columns and lists. Sharded tables hash theirs, which do not count.
struct UnknownIds {
  Index ids = 0;
  Index unknown = 0;  ///< for which the model has no weights

  /// NaN without ids.
  double share() const { return static_cast<double>(unknown) / static_cast<double>(ids); }
};

/// Of all dynamic tables together.
struct GrowthFigures {
  Index keys = 0;
  Index admitted = 0;
  Index evicted = 0;
  std::optional<double> memory_hit_rate;  ///< with `table_memory`
};

struct Progress {
  Index step = 0;
  Index examples = 0;
  double epoch = 0;
  double seconds = 0;
  std::optional<double> train_loss;  ///< since the report before
  GrowthFigures growth;
  Index memory_bytes = 0;                        ///< resident, on the largest rank
  Evaluation evaluation;                         ///< empty unless this step was validated
  double examples_per_second = 0;                ///< of this call
  double seconds_left = 0;                       ///< with early stopping, if no validation improves again
  std::map<std::string, double> gradient_norms;  ///< of this step, by variable
};

using shardgrad::StepProfile;

/// What `auto` has tried.
struct SearchReport {
  struct Entry {
    std::string settings;  ///< beside those that were given
    std::string folder;    ///< of its first trial, within the run's
    Index folds = 0;
    double first_fold_loss = 0;
    double loss = 0;    ///< on all its folds
    double weight = 0;  ///< in the blend
  };

  std::vector<Entry> ranking;
  std::vector<std::string> crosses;
};

struct Summary {
  /// False if the run was asked to stop. The evaluation, the best step and the digest are then left empty.
  bool finished = false;
  Index steps = 0;      ///< since the run's start
  Index last_step = 0;  ///< also counts those of the runs that it continues
  Index examples = 0;
  Index skipped_rows = 0;
  double train_seconds = 0;
  std::optional<double> train_loss;  ///< over the last epoch
  GrowthFigures growth;
  Evaluation evaluation;
  Index best_step = 0;
  Index refit_steps = 0;   ///< among `steps`
  std::string checkpoint;  ///< relative to the run folder
  std::string model_digest;
  std::vector<std::string> changes;  ///< that were accepted when the run was resumed
  std::optional<StepProfile> profile;
  /// Of the model that a continued or warm run started from, on the same rows: the label's loss and AUC.
  Evaluation evaluation_before;
  std::vector<std::string> warnings;  ///< also from before a resume
  std::optional<SearchReport> search;
  Provenance provenance;
};

}  // namespace shardgrad::ctr
