#pragma once

#include "shardgrad/apps/retrieval/model/network.h"

namespace shardgrad::retrieval {

/// Draws a batch's negatives from a catalogue that is spread over the ranks. An item that was drawn n times,
/// where E were to be expected, stands for n / E items; so the weighted sum over the negatives estimates that
/// over all items.
class NegativeSampler {
 public:
  /// A collective. The catalogue must outlive the sampler.
  NegativeSampler(const Catalogue& items, const TrainConfig::Training& settings);

  /// A collective. A catalogue that is no larger than the number to draw is taken whole.
  Negatives draw(const Random& random) const;

 private:
  std::vector<Index> my_places(const Random& random) const;
  double expected_draws(Index place) const;

  const Catalogue* items_;
  bool takes_all_;
  Index by_count_, evenly_;    // how many to draw in each way
  std::vector<Index> starts_;  // each item's first row, if all were sorted by key; and one more for the end
  Index rows_;
};

}  // namespace shardgrad::retrieval
