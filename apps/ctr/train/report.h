#pragma once

// What a run says about itself, as JSON and as text.

#include "shardgrad/apps/ctr/network/feed.h"
#include "shardgrad/core/base/profile.h"

namespace shardgrad::ctr::detail {

struct GrowthFigures {
  Index keys = 0, admitted = 0, evicted = 0;
  std::optional<double> memory_hit_rate;  ///< of hybrid tables
};

/// A line of metrics.jsonl.
struct Progress {
  Index step = 0, examples = 0;
  double epoch = 0, seconds = 0;
  std::optional<double> train_loss;  ///< since the line before
  GrowthFigures growth;
  Index memory_bytes = 0;  ///< resident, on the largest rank
  Evaluation evaluation;
};

/// Of the steps of this process. Times are rank 0's, and traffic is the busiest rank's.
struct StepProfile {
  std::array<double, kPhaseNames.size()> milliseconds{};
  double bytes = 0, messages = 0;
};

struct Summary {
  Index steps = 0, examples = 0, skipped_rows = 0;
  double train_seconds = 0;
  std::optional<double> train_loss;  ///< over the last epoch
  GrowthFigures growth;
  Evaluation evaluation;
  Index best_step = 0;
  std::string checkpoint, model_digest;
  std::optional<StepProfile> profile;
};

std::string to_json(const Progress& progress);
std::string to_json(const Summary& summary);
std::string to_text(const Summary& summary);
/// One line for each output.
std::string to_text(const Evaluation& evaluation);
/// Tags and values for TensorBoard.
std::vector<std::pair<std::string, double>> scalars_of(const Progress& progress);

/// As in 1.5M, and in 3.2 GB.
std::string short_count(double count);
std::string short_bytes(Index bytes);

}  // namespace shardgrad::ctr::detail
