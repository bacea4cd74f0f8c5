#include "shardgrad/apps/ctr/search/held_out.h"

#include <numeric>

#include "shardgrad/apps/ctr/network/label_losses.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::ctr::detail {

HeldOut HeldOut::of(const RowScan& rows, const TargetSpec& label, Index ndcg_at) {
  constexpr Index kRows = 1024;
  HeldOut held{label.task, ndcg_at, label.width()};
  for (Index first = 0; first < rows.size(); first += kRows) {
    check_stop();
    const Examples all = rows.read({first, std::min(first + kRows, rows.size())});
    if (all.size > 0)
      held.pieces.push_back({.size = all.size,
                             .targets = {all.targets[0]},
                             .weights = all.weights,
                             .groups = all.groups,
                             .group_splits = all.group_splits});
  }
  return held;
}

Index HeldOut::size() const {
  Index rows = 0;
  for (const Examples& piece : pieces) rows += piece.size;
  return rows;
}

double HeldOut::loss_of(std::span<const float> outputs) const {
  double loss = 0, weight = 0;
  for (auto piece = pieces.begin(); !outputs.empty(); outputs = outputs.subspan((piece++)->size * width)) {
    for_each_label_loss(task, ndcg_at, *piece, outputs.first(piece->size * width),
                        [&](const LabelLoss& each) {
                          loss += each.weight * each.loss;
                          weight += each.weight;
                        });
  }
  return weight > 0 ? loss / weight : 0;
}

Scores HeldOut::scores_of(std::span<const float> outputs) const {
  Metrics metrics(task, ndcg_at);
  for (auto next = outputs.begin(); const Examples& piece : pieces) {
    metrics.add(Tensor::of(std::vector(next, next + piece.size * width)), piece.targets[0], piece.weights,
                piece.groups);
    next += piece.size * width;
  }
  return metrics.finish({});
}

std::vector<float> outputs_for(const RowScan& rows, Network& network) {
  std::vector<float> all;
  BadRowCount already_counted{.allowed = rows.size(), .warns = false};
  rows.run(network, already_counted,
           [&](const Batch& /*batch*/, const BatchOutputs& outputs, bool /*is_last*/) {
             std::vector<float> mine;
             for (const std::vector<Tensor>& block : outputs) {
               if (!block.empty())
                 std::ranges::copy(block[network.label_output()].span<float>(), std::back_inserter(mine));
             }
             for (const std::vector<float>& share : network.store().communicator().all_gather(mine))
               all.insert(all.end(), share.begin(), share.end());
           });
  return all;
}

std::vector<float> blended(const std::vector<std::span<const float>>& outputs,
                           const std::vector<double>& weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<float> mean(outputs.front().size());
  for (std::size_t m = 0; m < outputs.size(); ++m) {
    const auto share = static_cast<float>(weights[m] / total);
    for (std::size_t row = 0; share > 0 && row < mean.size(); ++row) mean[row] += share * outputs[m][row];
  }
  return mean;
}

std::vector<double> blend_weights(const std::vector<std::span<const float>>& outputs, const HeldOut& rows,
                                  Index most) {
  constexpr int kShares = 20;
  std::vector<double> shares(outputs.size()), best_shares;
  double best_loss = HUGE_VAL;
  for (int given = 1; given <= kShares; ++given) {
    const bool is_full = std::ssize(shares) - std::ranges::count(shares, 0.0) >= most;
    std::vector<double> losses(outputs.size(), HUGE_VAL);
    parallel_for(std::ssize(outputs), [&](Index m) {
      if (is_full && shares[m] == 0) return;
      std::vector<double> tried = shares;
      ++tried[m];
      losses[m] = rows.loss_of(blended(outputs, tried));
    });
    const auto winner = std::ranges::min_element(losses);
    ++shares[winner - losses.begin()];
    if (given > 1 && !(*winner < best_loss)) continue;
    best_loss = *winner;
    best_shares = shares;
    for (double& share : best_shares) share /= given;
  }
  return best_shares;
}

}  // namespace shardgrad::ctr::detail
