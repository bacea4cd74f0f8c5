// Two indices of one line are of different fields, so this is graph colouring. As in DSATUR (Brélaz, 1979),
// the index with the fewest fields left goes next, and of those the commonest. Most then have only one left.
// Any other takes the fullest, since common indices come first and fields of few values fill up with them.

#include "shardgrad/io/schema/sparse_fields.h"

#include <algorithm>
#include <bitset>
#include <set>
#include <unordered_map>

namespace shardgrad::detail {

std::vector<std::vector<Index>> exclusive_groups(const std::vector<std::vector<Index>>& lines, Index fields) {
  constexpr Index kMostFields = 128, kMostKept = Index{1} << 15;
  if (fields > kMostFields) return {};
  struct Node {
    std::vector<const std::vector<Index>*> lines;
    std::bitset<kMostFields> taken;  // by its neighbours
    Index field = -1;
  };
  std::unordered_map<Index, Node> nodes;
  for (const std::vector<Index>& line : lines) {
    for (const Index index : line) nodes[index].lines.push_back(&line);
  }
  const auto turn_of = [&](Index index) {
    const Node& node = nodes.at(index);
    return std::tuple(-static_cast<Index>(node.taken.count()), -std::ssize(node.lines), index);
  };
  std::set<std::tuple<Index, Index, Index>> waiting;
  for (const auto& [index, node] : nodes) waiting.insert(turn_of(index));

  std::vector<std::pair<Index, Index>> placed;  // minus the count, and the index
  std::vector<Index> filled(fields);            // lines
  Index misfits = 0;
  while (!waiting.empty()) {
    const Index index = std::get<2>(waiting.extract(waiting.begin()).value());
    Node& node = nodes.at(index);
    node.field = fields;
    for (Index f = 0; f < fields; ++f) {
      if (!node.taken[f] && (node.field == fields || filled[f] > filled[node.field])) node.field = f;
    }
    if (node.field == fields || index < 0) {
      misfits += std::ssize(node.lines);
      continue;
    }
    filled[node.field] += std::ssize(node.lines);
    placed.emplace_back(-std::ssize(node.lines), index);
    for (const std::vector<Index>* line : node.lines) {
      for (const Index other : *line) {
        Node& neighbour = nodes.at(other);
        if (neighbour.field >= 0 || neighbour.taken[node.field]) continue;
        waiting.erase(turn_of(other));
        neighbour.taken.set(node.field);
        waiting.insert(turn_of(other));
      }
    }
  }
  if (16 * misfits > fields * std::ssize(lines)) return {};

  std::ranges::sort(placed);
  placed.resize(std::min(std::ssize(placed), kMostKept));
  std::vector<std::vector<Index>> groups(fields);
  for (const auto& [count, index] : placed) groups[nodes.at(index).field].push_back(index);
  return groups;
}

}  // namespace shardgrad::detail
