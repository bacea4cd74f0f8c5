#pragma once

#include "shardgrad/apps/ctr/network/row_scan.h"

namespace shardgrad::ctr::detail {

/// Rows that a trial does not train on. Every rank has them all, in order.
struct HeldOut {
  Task task;
  Index ndcg_at, width;
  std::vector<Examples> pieces;  ///< with only their labels, weights and groups

  static HeldOut of(const RowScan& rows, const TargetSpec& label, Index ndcg_at);
  Index size() const;
  void append(const HeldOut& more) { pieces.insert(pieces.end(), more.pieces.begin(), more.pieces.end()); }
  /// Local.
  Scores scores_of(std::span<const float> outputs) const;
  /// The mean over the rows, of which `outputs` may cover only the first.
  double loss_of(std::span<const float> outputs) const;
};

/// A collective that gives every rank the label's output for each row.
std::vector<float> outputs_for(const RowScan& rows, Network& network);

/// Weights that sum to 1, for models that gave these outputs for the first of the rows. Starting from the
/// best, each of twenty shares goes to the model that lowers the loss most (Caruana et al., 2004). At most
/// `most` get any.
std::vector<double> blend_weights(const std::vector<std::span<const float>>& outputs, const HeldOut& rows,
                                  Index most);

std::vector<float> blended(const std::vector<std::span<const float>>& outputs,
                           const std::vector<double>& weights);

}  // namespace shardgrad::ctr::detail
