#include "shardgrad/apps/ctr/search/held_out.h"

#include <numeric>

#include "shardgrad/apps/runs/estimate.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::ctr::detail {

HeldOut HeldOut::of(const RowScan& rows, Task task) {
  constexpr Index kRows = 1024;
  HeldOut held{task};
  for (Index first = 0; first < rows.size(); first += kRows) {
    check_stop();
    const Examples examples = rows.read({first, std::min(first + kRows, rows.size())});
    for (Index row = 0; row < examples.size; ++row) {
      held.labels.push_back(examples.targets[0].data<float>()[row]);
      held.weights.push_back(examples.weights.defined() ? examples.weights.data<float>()[row] : 1);
    }
  }
  return held;
}

void HeldOut::append(const HeldOut& more) {
  labels.insert(labels.end(), more.labels.begin(), more.labels.end());
  weights.insert(weights.end(), more.weights.begin(), more.weights.end());
}

double HeldOut::loss_of(std::span<const float> outputs) const {
  double loss = 0, weight = 0;
  for (std::size_t row = 0; row < outputs.size(); ++row) {
    loss += weights[row] * row_loss(task, outputs[row], labels[row]);
    weight += weights[row];
  }
  return weight > 0 ? loss / weight : 0;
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
