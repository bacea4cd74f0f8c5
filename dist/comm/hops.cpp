#include "shardgrad/dist/comm/hops.h"

#include <cstdlib>

#include "shardgrad/core/error.h"

namespace shardgrad::detail {

Hops Hops::of(const Communicator& world, int threads) {
  if (world.size() == 1) return {world};
  const Communicator node = world.node();
  const char* given = std::getenv("SHARDGRAD_RANKS_PER_NODE");
  const int wanted = given != nullptr ? std::atoi(given) : node.size();
  if (world.min(wanted) < 1) fail<InputError>("SHARDGRAD_RANKS_PER_NODE must be a number of at least 1");
  auto per_node = static_cast<int>(world.max(wanted));
  const bool is_in_order =
      node.max(world.rank()) - node.min(world.rank()) + 1 == per_node && node.size() == per_node;
  if (world.min(given != nullptr || is_in_order ? 1 : 0) == 0 || world.size() % per_node != 0) per_node = 1;
  // A lone rank still has its threads' requests to merge.
  if (per_node == world.size() || per_node * threads == 1) return {world};
  return {world.split(world.rank() / per_node), world.split(world.rank() % per_node)};
}

}  // namespace shardgrad::detail
