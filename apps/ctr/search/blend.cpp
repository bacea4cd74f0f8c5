#include "shardgrad/apps/ctr/search/blend.h"

#include <numeric>
#include "shardgrad/core/parallel.h"

namespace shardgrad::ctr::detail {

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
