#include "shardgrad/apps/ctr/network/line_up.h"

#include <algorithm>

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kNoEntry = -1;

// One list of one example.
struct Track {
  std::size_t group;
  int list;
  std::vector<Index> places;  // an entry's position among its group's ids, or `kNoEntry`

  Index at_age(Index age) const { return age < std::ssize(places) ? places.rbegin()[age] : kNoEntry; }
};

void fill_places(Track& track, const Examples& examples, Index bag, Index& next_entry) {
  const Index entries = examples.lists.splits[bag + 1] - examples.lists.splits[bag];
  auto gap = std::ranges::lower_bound(examples.list_gaps, bag, {}, &ListGap::bag);
  track.places.clear();
  for (Index entry = 0; entry <= entries; ++entry) {
    for (; gap != examples.list_gaps.end() && gap->bag == bag && gap->entries_before == entry; ++gap)
      track.places.push_back(kNoEntry);
    if (entry < entries) track.places.push_back(next_entry + entry);
  }
  next_entry += entries;
}

}  // namespace

LinedUp line_up(const Examples& examples, const std::vector<const FieldGroup*>& groups) {
  std::vector<Track> tracks;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    for (const Field& field : groups[g]->lists) tracks.push_back({g, field.list});
  }
  const Index all_lists = examples.lists.bags() / examples.size;
  LinedUp result;
  std::vector<Index> owners, entry_counts(groups.size());
  std::vector<std::vector<Index>> entries(groups.size());
  for (Index e = 0; e < examples.size; ++e) {
    Index longest = 0;
    for (Track& track : tracks) {
      fill_places(track, examples, e * all_lists + track.list, entry_counts[track.group]);
      longest = std::max(longest, std::ssize(track.places));
    }
    for (Index age = longest - 1; age >= 0; --age) {
      if (std::ranges::all_of(tracks, [&](const Track& track) { return track.at_age(age) == kNoEntry; }))
        continue;
      for (const Track& track : tracks) entries[track.group].push_back(track.at_age(age));
      owners.push_back(e);
    }
    result.splits.push_back(std::ssize(owners));
  }
  result.examples = Tensor::of(owners);
  for (std::size_t g = 0; g < groups.size(); ++g) {
    std::ranges::replace(entries[g], kNoEntry, entry_counts[g]);
    result.entries.push_back(Tensor::of({std::ssize(owners), std::ssize(groups[g]->lists)}, entries[g]));
  }
  return result;
}

}  // namespace shardgrad::ctr::detail
