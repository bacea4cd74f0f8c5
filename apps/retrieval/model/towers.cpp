#include "shardgrad/apps/retrieval/towers.h"

#include <algorithm>

namespace shardgrad::retrieval {
namespace {

Var rows_for(const Var& nodes, const Tensor& keys, std::span<const Index> sorted, Index first_node) {
  std::vector<Index> places;
  std::vector<float> is_there;
  for (const Index key : keys.span<Index>()) {
    const auto found = std::ranges::lower_bound(sorted, key);
    is_there.push_back(found != sorted.end() && *found == key ? 1 : 0);
    places.push_back(is_there.back() > 0 ? first_node + (found - sorted.begin()) : 0);
  }
  return gather(nodes, Tensor::of(places)) * Tensor::of({keys.size(), 1}, is_there);
}

}  // namespace

Var Graph::of_users(const Var& nodes, const Subjects& subjects) const {
  return rows_for(nodes, subjects.keys, users.span<Index>(), 0);
}

Var Graph::of_items(const Var& nodes, const Subjects& subjects) const {
  return rows_for(nodes, subjects.keys, items.span<Index>(), users.size());
}

DynamicVariable Setup::table(const Scope& vars, const std::string& name, Ids ids, Index width) const {
  return needs->tables
      .emplace_back(
          ids, vars.dynamic_variable(name, width > 0 ? width : dim, {.initializer = init::normal(0, 0.02)}))
      .second;
}

}  // namespace shardgrad::retrieval
