#pragma once

#include "shardgrad/apps/retrieval/rank/metrics.h"

namespace shardgrad::retrieval {

/// Fits a blend's weights, so that a softmax over each user's candidates favours those that were then taken.
/// Both functions are collectives, in which each rank passes its own probes.
class BlendFit {
 public:
  BlendFit(const Judge& judge, std::span<const Probe> probes, const ListSources& sources, Index depth,
           Communicator world);

  /// Of some of those sources.
  Blend of(const ListSources& sources) const;

 private:
  struct Example {
    Candidates candidates;
    std::vector<Features> features;
    std::vector<double> gains;  // in Recall, from listing each
  };

  std::vector<Example> examples_;
  Communicator world_;
};

}  // namespace shardgrad::retrieval
