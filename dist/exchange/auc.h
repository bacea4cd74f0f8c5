#pragma once

#include <optional>
#include <vector>

#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

struct Scored {
  float score;
  float signed_weight;  ///< positive for a positive row, and never zero
};

struct GroupedScore {
  Index group;
  Scored row;
};

/// Collectives. Tied scores count half. Nothing if there is no pair of a positive and a negative row.
std::optional<double> exact_auc(const Communicator& communicator, std::vector<Scored> rows);
std::optional<double> grouped_auc(const Communicator& communicator, std::vector<GroupedScore> rows);

}  // namespace shardgrad::detail
