#pragma once

#include "shardgrad/apps/retrieval/model/network.h"

namespace shardgrad::retrieval {

struct Choice {
  Index key;
  float score;
};
/// The best first. Of equal scores the smaller key is the better.
using Ranking = std::vector<Choice>;

struct Queries {
  Vectors vectors;                               ///< one that is not known ranks items by their counts
  std::vector<std::span<const Index>> excluded;  ///< keys, for each query
};

/// Exact top-k over a catalogue that is spread over the ranks. Every rank scores all queries against its own
/// items, a tile at a time, and the rank that asked merges their best.
class Ranker {
 public:
  /// `vectors` and `counts` are those of `items.mine()`. The catalogue must outlive the ranker.
  Ranker(const Catalogue& items, Vectors vectors, const std::vector<Index>& counts);

  /// How many queries a rank should pass at a time.
  Index queries_at_once(Index top) const;
  /// A collective, in which each rank passes its own queries. A ranking is short only if no item is left.
  std::vector<Ranking> best(const Queries& queries, Index top) const;

 private:
  struct Asked;
  void rank_by_product(std::span<Asked* const> queries, Index top) const;
  void rank_by_count(Asked& query, Index top) const;

  const Catalogue* items_;
  Index dim_;
  std::vector<float> tiles_;  // each tile of items is transposed, as the matrix kernel reads it fastest
  Ranking by_count_;
};

}  // namespace shardgrad::retrieval
