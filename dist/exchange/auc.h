#pragma once

#include <optional>

#include "shardgrad/core/base/spill.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

struct Scored {
  float score;
  float signed_weight;  ///< positive for a positive row, and never zero

  bool operator<(const Scored& other) const { return score < other.score; }
};

struct GroupedScore {
  Index group;
  Scored row;

  bool operator<(const GroupedScore& other) const {
    return group != other.group ? group < other.group : row < other.row;
  }
};

/// Exact AUCs in bounded memory. Tied scores count half.
class AucCollector {
 public:
  /// Rows beyond this many on a rank go to $TMPDIR.
  static constexpr Index kRowsInMemory = Index{1} << 20;

  explicit AucCollector(Index rows_in_memory = kRowsInMemory)
      : rows_(rows_in_memory, Spill<Scored>::Order::as_added),
        grouped_(rows_in_memory, Spill<GroupedScore>::Order::as_added) {}

  void add(const Scored& row, std::optional<Index> group);

  // Collectives, to call once each. Nothing if there is no pair of a positive and a negative row.
  std::optional<double> auc(const Communicator& communicator);
  std::optional<double> group_auc(const Communicator& communicator);

 private:
  double weight_scale(const Communicator& communicator) const;

  Spill<Scored> rows_;
  Spill<GroupedScore> grouped_;
  float largest_weight_ = 0;
  std::vector<float> sample_;  // of the scores
  Index count_ = 0;
};

}  // namespace shardgrad::detail
