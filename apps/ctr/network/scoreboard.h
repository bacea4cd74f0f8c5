#pragma once

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/summary.h"
#include "shardgrad/apps/runs/estimate.h"

namespace shardgrad::ctr::detail {

/// Metrics for each output of a network that has a target.
class Scoreboard {
 public:
  explicit Scoreboard(const Network& network);

  // Both are collectives.
  void add(const Batch& batch, const BatchOutputs& outputs);
  Evaluation finish();

 private:
  const Network* network_;
  std::vector<Metrics> metrics_;
  RowMean own_loss_;
  std::map<std::string, ScoredExamples> kept_;  // on rank 0, of the outputs that have metrics of their own
};

/// Appends the scores of this rank's rows, row by row.
void append_scores(const Network& network, const BatchOutputs& outputs, std::vector<float>& scores);

}  // namespace shardgrad::ctr::detail
