#pragma once

// What a run measures. All of these are collectives.

#include "shardgrad/apps/retrieval/train/train.h"

namespace shardgrad::retrieval {

/// A run's rows.
struct TrainingLog {
  std::vector<User> users, eval_users;  ///< of this rank's lanes
  Catalogue catalogue;
  Index skipped_rows = 0;
};

/// The held-out rows of a sample of the users. What it is given must outlive it.
class Validation {
 public:
  /// Throws if no row is held out.
  Validation(const TrainingLog& log, const TrainConfig& config);

  /// Of the items, without any held-out row.
  const std::vector<Index>& counts() const { return counts_; }
  Metrics of(Network& network) const {
    return measure(&network, log_->catalogue, counts_, probes_, *settings_);
  }
  const Metrics& of_popular() const { return popular_; }

 private:
  const TrainingLog* log_;
  const TrainConfig::Validation* settings_;
  std::vector<Index> counts_;
  std::vector<Probe> probes_;
  Metrics popular_;
};

/// On the rows of `eval`, for users who have seen all their training rows. Nothing without such rows.
std::optional<Evaluation> evaluate(Network& network, const TrainingLog& log, const TrainConfig& config);

}  // namespace shardgrad::retrieval
