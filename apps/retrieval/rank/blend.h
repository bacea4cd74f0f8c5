#pragma once

// From candidates to a list. A blend's score is linear in a candidate's features, of which the common sources
// give one each and the others two.

#include "shardgrad/apps/retrieval/rank/ranker.h"

namespace shardgrad::retrieval {

struct Choice {
  Index key;
  float score;
  ListSource source;  ///< that ranks it highest
};
/// The best first. Of equal scores the smaller key is the better.
using Ranking = std::vector<Choice>;

constexpr std::size_t kFeatures = 8;
using Features = std::array<float, kFeatures>;
constexpr std::array<ListSource, kFeatures> kSourceOfFeature = {
    ListSource::popular,    ListSource::trending,   ListSource::repeat, ListSource::repeat,
    ListSource::neighbours, ListSource::neighbours, ListSource::towers, ListSource::towers};

std::vector<Features> features_of(const Candidates& candidates);
/// The one among `sources` that ranks it highest, if any lists it.
std::optional<ListSource> listed_by(const Candidate& candidate, const ListSources& sources);
/// Whether any of the sources knows something about this user.
bool is_personal(const Candidates& candidates, const ListSources& sources);

/// Whether the blend has nothing to go by for this user. One that only counts needs an item that it knows.
bool is_unknown(const User& user, const Candidates& candidates, const Blend& blend, const Catalogue& items);

/// For a blend with weights, each source lists at least so many candidates.
constexpr Index kLeastDepth = 50;
/// How many candidates a source is to list, for so long a list of these blends.
Index depth_for(std::span<const Blend> blends, Index top);
/// It is short only if no item is left.
Ranking ranking_by(const Blend& blend, const Candidates& candidates, std::span<const Features> features,
                   Index top);

/// A collective: the queries for some users of this rank. `network` may be null if the sources lack the
/// towers.
Queries queries_for(std::span<const User* const> users, const Recipe& recipe, const ListSources& sources,
                    const Catalogue& items, Network* network);

}  // namespace shardgrad::retrieval
