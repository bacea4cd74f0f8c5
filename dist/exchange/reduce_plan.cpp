#include "shardgrad/dist/exchange/reduce_plan.h"

#include <array>
#include <bit>
#include <numeric>

namespace shardgrad::detail {

// Two neighbours meet at the level of the highest bit in which their blocks differ. There they join two
// stretches of their id's gradients, each of whose sums is in its first place. The earlier one ends a stretch
// and the later starts one, so it is enough that the two ends of a stretch know each other.
void ReducePlan::follow_tree(std::span<const Neighbours> neighbours, std::size_t places) {
  constexpr std::size_t kLevels = 33;
  const auto level_of = [](const Neighbours& pair) {
    return std::bit_width(pair.earlier.block ^ pair.later.block);
  };
  thread_local std::vector<std::uint32_t> scratch;
  std::uint32_t* other_end = at_least(scratch, places);
  std::array<std::uint32_t, kLevels + 1> level_starts{};
  for (const Neighbours& pair : neighbours) {
    ++level_starts[level_of(pair) + 1];
    other_end[pair.earlier.place] = pair.earlier.place;
    other_end[pair.later.place] = pair.later.place;
  }
  std::partial_sum(level_starts.begin(), level_starts.end(), level_starts.begin());

  to.resize(neighbours.size());
  from.resize(neighbours.size());
  std::uint32_t* left = to.data();
  std::uint32_t* right = from.data();
  for (const Neighbours& pair : neighbours) {
    const std::uint32_t at = level_starts[level_of(pair)]++;
    left[at] = pair.earlier.place;
    right[at] = pair.later.place;
  }
  for (std::size_t i = 0; i < neighbours.size(); ++i) {
    const std::uint32_t first = other_end[left[i]], last = other_end[right[i]];
    other_end[first] = last;
    other_end[last] = first;
    left[i] = first;
  }
}

}  // namespace shardgrad::detail
