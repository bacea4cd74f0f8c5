#pragma once

#include "shardgrad/apps/retrieval/model/known_log.h"
#include "shardgrad/apps/retrieval/model/network.h"

namespace shardgrad::retrieval {

/// What the sources are told of a user or an item.
struct Query {
  Words excluded;             ///< sorted keys
  std::optional<Words> only;  ///< keys
  Words leads;                ///< to their neighbours: `packed` numbers and weights
  Words repeated;             ///< sorted keys
  Words repeats;              ///< two for each of those: its faded and its whole weight, `packed`

  Query() = default;
  Query(const User& user, const Recipe& recipe, const ListSources& sources, const Catalogue& items);
};

struct Queries {
  std::vector<Query> each;
  Vectors vectors;
  std::span<const Index> barred;  ///< sorted keys that are excluded for all, the same on every rank
};

/// An item that some source would list, with what all of them say of it.
struct Candidate {
  static constexpr std::int32_t kUnlisted = INT32_MAX;

  Index key = 0;
  std::array<float, kListSources> scores{};        ///< minus infinity from a source that has none
  std::array<std::int32_t, kListSources> ranks{};  ///< in each source's list, from 0
  float repeats = 0;                               ///< their whole weight
  float product = 0;  ///< the towers' score, which `scores` has only for items that they may list

  float score(ListSource source) const { return scores[static_cast<std::size_t>(source)]; }
  std::int32_t rank(ListSource source) const { return ranks[static_cast<std::size_t>(source)]; }
};
/// Sorted by key.
using Candidates = std::vector<Candidate>;

/// Finds each source's exact top-k in a catalogue that is spread over the ranks. Every rank scores all
/// queries against its own items, and the rank that asked merges their best. Of equal scores the smaller key
/// wins.
class Ranker {
 public:
  /// `items` are the log's or others, and `vectors` those of `items.mine()`, if there are any. The log and
  /// the items must outlive the ranker.
  Ranker(const KnownLog& log, const Catalogue& items, Vectors vectors);

  const KnownLog& log() const { return *log_; }
  const Catalogue& items() const { return *items_; }
  /// How many queries a rank should pass at a time.
  Index queries_at_once(Index depth) const;
  /// A collective, in which each rank passes its own queries. Each source lists up to `depth` items.
  std::vector<Candidates> candidates(const Queries& queries, const ListSources& sources, Index depth) const;

 private:
  struct Scored {
    Index place;
    float score;
  };
  class Best;
  struct Asked;

  void rank_by_product(std::span<Asked> queries) const;
  void find_candidates(Asked& query, const ListSources& sources, std::vector<float>& sums) const;

  const KnownLog* log_;
  const Catalogue* items_;
  Words keys_;                                // by place
  Words places_;                              // here, by the place in the log's catalogue; or -1
  std::array<std::vector<float>, 2> common_;  // the scores of the common sources, by place
  std::array<Words, 2> common_order_;
  Vectors vectors_;
  std::vector<float> tiles_;  // each tile of items is transposed, as the matrix kernel reads it fastest
};

}  // namespace shardgrad::retrieval
