#pragma once

#include "shardgrad/apps/ctr/network/saved_model.h"

namespace shardgrad::ctr::detail {

/// Each column's share of one score. The shares add up to `logit` minus `mean_logit`.
struct Explanation {
  std::string output;  ///< the label's; of several classes, the likeliest
  float score = 0;
  double logit = 0;       ///< the log odds of the score, or for a regression or a ranking the score itself
  double mean_logit = 0;  ///< of a sample of the training rows, or of the background
  std::vector<std::pair<std::string, double>> shares;  ///< the largest first, of either sign
};

/// A collective. `rows` and `background` have the columns of the model's side tables. Without the latter, it
/// takes the model's reference rows.
Explanation explain(const Model& model, const Source& rows, Index row, const Source* background = nullptr);

}  // namespace shardgrad::ctr::detail
