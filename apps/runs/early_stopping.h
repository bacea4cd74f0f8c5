#pragma once

#include <cmath>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// The best validation so far, and how long ago the last real improvement was.
struct EarlyStopping {
  double best_loss = HUGE_VAL;  ///< of any kind, as long as lower is better
  Index best_step = -1;
  Index stale_validations = 0;

  /// Returns whether the validation at `step` is the best so far.
  bool add(double loss, double least_change, Index step) {
    // A validation must beat the best by this share to restart the count towards the patience.
    constexpr double kLeastImprovement = 1e-4;
    const bool improved = loss < best_loss * (1 - std::copysign(kLeastImprovement, best_loss)) - least_change;
    stale_validations = improved ? 0 : stale_validations + 1;
    if (!(loss < best_loss)) return false;
    best_loss = loss;
    best_step = step;
    return true;
  }

  /// The best model has been scored again. If that gives another loss, the validations since say nothing.
  void revise_best(double loss) {
    if (loss != best_loss) stale_validations = 0;
    best_loss = loss;
  }

  template <class Visit>
  void for_each_field(Visit visit) {
    visit("best_loss", best_loss);
    visit("best_step", best_step);
    visit("stale_validations", stale_validations);
  }
};

}  // namespace shardgrad::detail
