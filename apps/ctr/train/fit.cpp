#include "shardgrad/apps/ctr/train/fit.h"

#include <fmt/format.h>

#include <cmath>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"

namespace shardgrad::ctr::detail {
namespace {

std::string in_words(const Fit& fit, Task task) {
  if (task == Task::regression) return fmt::format("RMSE {:.4g}", std::sqrt(fit.loss));
  if (task == Task::ranking) return fmt::format("NDCG {:.4f}", 1 - fit.loss);
  return (fit.auc ? fmt::format("AUC {:.3f}, ", *fit.auc) : "") + fmt::format("log loss {:.4f}", fit.loss);
}

// The rows of the rarer class decide how noisy a figure is.
double effective_rows(const Fit& fit, Task task) {
  const double share = task == Task::binary ? fit.positive_share * (1 - fit.positive_share) : 1;
  return std::max(1.0, static_cast<double>(fit.examples) * share);
}

}  // namespace

Fit fit_of(const OutputScores& output) {
  const Scores& scores = output.scores;
  double weight = 0, positive = 0;
  for (const CalibrationBin& bin : scores.calibration_curve) {
    weight += bin.weight;
    positive += bin.weight * bin.label;
  }
  return {scores.examples, output.task == Task::ranking ? 1 - scores.ndcg.value_or(1) : scores.loss,
          scores.auc, weight > 0 ? positive / weight : 0};
}

double chance_share(const Fit& fit, Task task) { return 0.01 + 0.3 / std::sqrt(effective_rows(fit, task)); }

double wobble_share(const Fit& fit, Task task) { return 0.1 / std::sqrt(effective_rows(fit, task)); }

void warn_if_no_better_than_constant(const Evaluation& evaluation) {
  // Choosing the best of many validations gains about this much from luck alone.
  constexpr double kLuckyRows = 2;
  for (const OutputScores& output : evaluation) {
    const Scores& scores = output.scores;
    const double luck = kLuckyRows / static_cast<double>(std::max<Index>(scores.examples, 100)) *
                        (output.task == Task::binary ? 1 : scores.constant_loss);
    if (scores.constant_loss == 0 || scores.loss < scores.constant_loss - luck) continue;
    // The constant knows the rate of these very rows, which for the latest hours may be an unusual one.
    constexpr double kUsualMiscalibration = 1.05;
    if (scores.auc > 0.5 + 2 / std::sqrt(12 * effective_rows(fit_of(output), output.task)) &&
        scores.loss < kUsualMiscalibration * scores.constant_loss)
      continue;
    // A ranking's loss is a log loss too.
    const Task task = output.task == Task::ranking ? Task::multiclass : output.task;
    warn(
        advice("{} is no better than a constant: it has {}, and always predicting the mean has {}. Check the "
               "columns, or train longer or with another `model` or `lr`",
               evaluation.size() > 1 ? "the model's output " + quote(output.name) : "the model",
               in_words({.loss = scores.loss, .auc = scores.auc}, task),
               in_words({.loss = scores.constant_loss}, task)));
  }
}

void warn_if_few_positives(const Fit& latest, double rate) {
  // The hour of the day can well halve a rate.
  constexpr double kFactor = 5, kLeastExpected = 20;
  if (rate * static_cast<double>(latest.examples) < kLeastExpected || kFactor * latest.positive_share > rate)
    return;
  warn(
      fmt::format("only {:.3g}% of the latest rows are positive, against {:.3g}% of all; if their labels "
                  "have not arrived yet, leave them out",
                  100 * latest.positive_share, 100 * rate));
}

void warn_if_far_worse(const Fit& on_own_data, const Fit& on_new_data, Task task) {
  const double noise =
      std::sqrt(1 / effective_rows(on_own_data, task) + 1 / effective_rows(on_new_data, task));
  // The standard error of an AUC near one half.
  const double auc_noise = noise / std::sqrt(12.0);
  const bool lost_half_its_lead =
      on_own_data.auc && on_new_data.auc &&
      *on_own_data.auc - *on_new_data.auc > std::abs(*on_own_data.auc - 0.5) / 2 + 2 * auc_noise;
  // On separable data a log loss can be any multiple of another, and still be nothing.
  const double negligible = task == Task::regression ? 0 : 0.01;
  const bool doubled_its_loss = on_new_data.loss > 2 * on_own_data.loss * (1 + 3 * noise) + negligible;
  if (!lost_half_its_lead && !doubled_its_loss) return;
  warn(
      fmt::format("the model that this run starts from fits the new data ({}) far worse than it fitted its "
                  "own ({}); check the new labels and columns",
                  in_words(on_new_data, task), in_words(on_own_data, task)));
}

void warn_if_worse(const Fit& before, const Fit& after, Task task) {
  if (after.loss <= before.loss * (1 + chance_share(after, task))) return;
  warn(fmt::format("the new model ({}) validates worse than the one that it started from ({})",
                   in_words(after, task), in_words(before, task)));
}

}  // namespace shardgrad::ctr::detail
