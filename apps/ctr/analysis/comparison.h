#pragma once

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/summary.h"
#include "shardgrad/apps/ctr/train/fit.h"
#include "shardgrad/apps/runs/estimate.h"

namespace shardgrad::ctr::detail {

/// Two models' predictions of the label, on the same rows. A change is the new figure minus the old.
struct Comparison {
  /// The rows that have one value in a column.
  struct Slice {
    std::string value;
    Index examples = 0;
    double old_loss = 0, new_loss = 0;
    Estimate loss_change;
  };

  OutputScores old_model, new_model;
  Estimate loss_change;
  std::optional<Estimate> auc_change;
  std::vector<Slice> slices;  ///< the largest first

  double tolerance = 0;  ///< the share of the old loss or AUC by which the new one may be worse

  bool is_worse() const {
    return loss_change.low() > tolerance * fit_of(old_model).loss ||
           (auc_change && auc_change->high() < -tolerance * old_model.scores.auc.value_or(0));
  }
};

/// A model, and the rows with the columns of its own side tables.
struct Contestant {
  Network& network;
  const Source& rows;
};

/// A collective. The rows' weights are those that the new model reads. `slice_column` may be empty.
Comparison compare(Contestant old_model, Contestant new_model, const std::string& slice_column);

}  // namespace shardgrad::ctr::detail
