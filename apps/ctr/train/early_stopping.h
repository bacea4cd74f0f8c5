#pragma once

#include <cmath>

#include "shardgrad/apps/ctr/summary.h"

namespace shardgrad::ctr::detail {

inline double total_loss(const Evaluation& evaluation) {
  double loss = 0;
  for (const OutputScores& output : evaluation) loss += output.scores.loss;
  return loss;
}

/// The best validation so far, and how long ago the last real improvement was.
struct EarlyStopping {
  double best_loss = HUGE_VAL;
  Index best_step = -1;
  Index stale_validations = 0;

  /// Returns whether the validation at `step` is the best so far.
  bool add(const Evaluation& evaluation, Task task, Index step) {
    // A validation must beat the best by this share to restart the count towards the patience.
    constexpr double kLeastImprovement = 1e-4;
    // On separable data a log loss falls by any share for ever.
    const double least_change = task == Task::binary ? 1e-6 : 0;

    const double loss = total_loss(evaluation);
    const bool improved = loss < best_loss * (1 - kLeastImprovement) - least_change;
    stale_validations = improved ? 0 : stale_validations + 1;
    if (!(loss < best_loss)) return false;
    best_loss = loss;
    best_step = step;
    return true;
  }

  /// The best model has been scored again. If that gives another loss, the validations since say nothing.
  void revise_best(const Evaluation& evaluation) {
    if (total_loss(evaluation) != best_loss) stale_validations = 0;
    best_loss = total_loss(evaluation);
  }
};

}  // namespace shardgrad::ctr::detail
