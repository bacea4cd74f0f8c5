#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// What early stopping makes as small as it can.
struct ValidationLoss {
  double loss = 0;
  double least_change = 0;  ///< that counts as an improvement
  // A loss that has clearly turned or levelled off seldom comes back, and uses up the patience three times as
  // fast as one that merely jumps about.
  double clear_rise = HUGE_VAL;  ///< above the best
  double level_within = 0;       ///< of the best
};

/// The best validation so far, and how long ago the last real improvement was.
struct EarlyStopping {
  std::optional<double> best_loss;  ///< of any kind, as long as lower is better
  Index best_step = -1;
  Index stale_validations = 0;

  /// Returns whether the validation at `step` is the best so far.
  bool add(const ValidationLoss& validation, Index step) {
    const auto [loss, least_change, clear_rise, level_within] = validation;
    // A validation must beat the best by this share to restart the count towards the patience.
    constexpr double kLeastImprovement = 1e-4;
    const double best = best_loss.value_or(HUGE_VAL);
    const bool improved = loss < best * (1 - std::copysign(kLeastImprovement, best)) - least_change;
    const bool is_level = std::abs(loss - best) < level_within;
    stale_validations = is_level || loss > best + clear_rise ? stale_validations + 3
                        : improved                           ? 0
                                                             : stale_validations + 1;
    if (!(loss < best)) return false;
    best_loss = loss;
    best_step = step;
    return true;
  }

  /// The best model has been scored again. If that gives another loss, the validations since say nothing.
  void revise_best(double loss) {
    if (loss != best_loss) stale_validations = 0;
    best_loss = loss;
  }
};

struct LossSum {
  double sum = 0;
  Index examples = 0;

  std::optional<double> mean() const {
    return examples > 0 ? std::optional(sum / static_cast<double>(examples)) : std::nullopt;
  }
};

/// A step is trained, and then reported: validated and logged, as far as either is due. A checkpoint may be
/// saved at either stage, and a resumed run goes on from that stage, so every step is reported exactly once.
enum class Stage : std::uint8_t { trained, reported };

/// The second phase of a run, which goes back to the run's first or best weights. The store's step goes back
/// too, but the run's step, which numbers checkpoints and logs, goes on.
struct Refit {
  Index steps_before = 0;  ///< those of the first phase that were undone
  double epochs = 0;
  Index steps_kept = 0;  ///< and those that were not
};

/// What the engine keeps of any run beside the store.
struct RunState {
  Index first_step = 0;  ///< the store's step when the run began, from which the position in the data counts
  Stage stage = Stage::reported;
  std::optional<Refit> refit;  ///< once that has begun
  Index examples = 0;
  double seconds = 0;
  LossSum epoch, window;             ///< over the epoch in hand, and since the last line of metrics
  std::optional<double> first_loss;  ///< the mean of the first batch, before it was trained on
  EarlyStopping validations;
  Index metrics_bytes = 0;
  bool has_counted_next_step = false;  ///< see `VariableStore`
  bool has_fma = false;                ///< the one thing about a CPU that the bits depend on
  std::vector<std::string> changes;    ///< that were accepted on resuming
  std::vector<std::string> warnings;
  std::vector<std::string> programs;             ///< the hashes of those that have taken its steps
  std::map<std::string, double> gradient_norms;  ///< of the last step, if it is to be logged

  Index run_step(Index store_step) const { return store_step + (refit ? refit->steps_before : 0); }
  Index phase_step(Index store_step) const {
    return store_step - first_step - (refit ? refit->steps_kept : 0);
  }
};

}  // namespace shardgrad::detail
