#include "shardgrad/optim/step/replicated_gradients.h"

#include <algorithm>

namespace shardgrad::detail {

ReplicatedGradients::ReplicatedGradients(const VariableStore& store, Index all_blocks)
    : mine_(blocks_of(store.communicator().rank(), store.communicator().size(), all_blocks)),
      whole_(all_blocks, mine_),
      slices_(mine_.end - mine_.begin) {
  for (const auto& table : store.state()->tables) {
    if (table->is_replicated() && table->about.trainable) tables_.push_back(table.get());
  }
}

void ReplicatedGradients::add(Index block, const std::vector<SourceGradient>& gradients) {
  std::vector<Tensor> terms(tables_.size());
  for (const SourceGradient& gradient : gradients) {
    const auto table = std::ranges::find(tables_, gradient.source);
    if (table == tables_.end()) continue;
    if (gradient.indices.defined()) {
      slices_[block].push_back(gradient);
    } else {
      terms[table - tables_.begin()] = gradient.values;
    }
  }
  whole_.add(mine_.begin + block, std::move(terms));
}

std::vector<Index> ReplicatedGradients::uses() const {
  std::vector<Index> counts;
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    counts.push_back(whole_.has_any(t) ? 1 : 0);
    counts.push_back(slices_of(*tables_[t]).empty() ? 0 : 1);
  }
  return counts;
}

std::vector<IndexedSlices> ReplicatedGradients::slices_of(const Table& table) const {
  std::vector<IndexedSlices> found;
  for (const std::vector<SourceGradient>& block : slices_) {
    for (const SourceGradient& gradient : block) {
      if (gradient.source == &table)
        found.push_back(
            {gradient.indices, gradient.values.reshaped({gradient.indices.size(), table.width()})});
    }
  }
  return found;
}

}  // namespace shardgrad::detail
