#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "shardgrad/core/task.h"
#include "shardgrad/core/tensor.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad {

/// Rows whose predictions are close together: how much was predicted for them, and how much happened.
struct CalibrationBin {
  double weight;
  double prediction;
  double label;
};

/// Metrics over the rows of all ranks. They are exact, and do not depend on how rows are spread or ordered.
struct Scores {
  Index examples = 0;
  double loss = 0;                    ///< log loss, mean squared error, or `listwise_loss`
  std::optional<double> auc;          ///< of a binary task with both classes
  std::optional<double> group_auc;    ///< the weighted mean AUC of the groups with both classes
  std::optional<double> calibration;  ///< mean prediction over mean label
  std::vector<CalibrationBin> calibration_curve;
  double constant_loss = 0;        ///< of predicting the mean label for every row
  std::optional<double> accuracy;  ///< of several classes
  std::optional<double>
      ndcg;  ///< the mean of the groups with a positive label, weighted by their rows' mean weight
};

/// Collects predictions. Beyond a million rows on a rank, a binary task keeps them in $TMPDIR: 16 bytes a
/// row, and groups take 48 more.
class Metrics {
 public:
  /// The NDCG counts a group's first `top` rows.
  explicit Metrics(Task task, Index top = 10);
  Metrics(Metrics&&) noexcept;
  Metrics& operator=(Metrics&&) noexcept;
  ~Metrics();

  /// `outputs` are logits for a binary task, whose labels are 0 or 1, and [rows, classes] for several
  /// classes. Weights and int64 groups may be undefined.
  void add(const Tensor& outputs, const Tensor& labels, const Tensor& weights = {},
           const Tensor& groups = {});

  /// A collective, after which this collector is empty.
  Scores finish(const Communicator& communicator);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shardgrad
