#pragma once

// Shapley values by sampled permutations (E. Štrumbelj and I. Kononenko, 2014). In a walk, one row becomes
// another column by column, in an order of its own, and a column is credited with the change that it makes.
// The changes along a walk add up to its whole distance, so the shares do too.

#include "shardgrad/apps/ctr/network/network.h"

namespace shardgrad::ctr::detail {

/// The log odds of each class against all others. A single value stays as it is.
std::vector<double> logits_of(std::span<const float> output);

/// Means over some walks, each with a logit for each value of the label's output.
struct Walks {
  std::vector<double> start;
  std::map<std::string, std::vector<double>> shares;  ///< by column
  std::vector<float> last_output;                     ///< where the last walk ended
};

/// A collective. Each row of `from` walks to its own row of `to`, or all to its only one. Columns beyond
/// `most_turns` change in groups, and split their group's share evenly.
Walks walk(Network& network, const Examples& from, const Examples& to,
           Index most_turns = std::numeric_limits<Index>::max());

}  // namespace shardgrad::ctr::detail
