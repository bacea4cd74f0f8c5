#pragma once

#include <optional>

#include "shardgrad/core/base/spill.h"
#include "shardgrad/dist/communicator.h"
#include "shardgrad/dist/exchange/group_ranking.h"

namespace shardgrad::detail {

struct Scored {
  float score;
  float signed_weight;  ///< positive for a positive row, and never zero

  bool operator<(const Scored& other) const { return score < other.score; }
};

/// Means over the groups for which each is defined, and sums of their losses.
struct GroupScores {
  std::optional<double> auc, ndcg;
  double loss = 0, constant_loss = 0;
};

/// Exact AUCs and NDCGs in bounded memory. Tied scores count half.
class AucCollector {
 public:
  /// Rows beyond this many on a rank go to $TMPDIR.
  static constexpr Index kRowsInMemory = Index{1} << 20;

  AucCollector() : AucCollector(kRowsInMemory) {}
  explicit AucCollector(Index rows_in_memory)
      : rows_(rows_in_memory, Spill<Scored>::Order::as_added),
        grouped_(rows_in_memory, Spill<RankedRow>::Order::as_added) {}

  void add(const Scored& row);
  void add(const RankedRow& row);

  // Collectives, to call once each. Nothing if there is no pair of a positive and a negative row.
  std::optional<double> auc(const Communicator& communicator);
  GroupScores by_group(Index top, const Communicator& communicator);

 private:
  double weight_scale(const Communicator& communicator) const;

  Spill<Scored> rows_;
  Spill<RankedRow> grouped_;
  float largest_weight_ = 0;
  std::vector<float> sample_;  // of the scores
  Index count_ = 0;
};

}  // namespace shardgrad::detail
