#include "shardgrad/apps/ctr/network/memory_budget.h"

#include "shardgrad/apps/ctr/config/optimizer.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::ctr::detail {

MemoryBudget::MemoryBudget(const Communicator& world, const TrainConfig::Training* training)
    : RankMemory(world), ranks_(world.size()) {
  if (training == nullptr) return;
  table_copies_ += static_cast<double>(slots_per_weight(*training, Weights::tables));
  // One block's gradient, and the total.
  dense_copies_ += static_cast<double>(slots_per_weight(*training, Weights::dense) + 2);
}

void MemoryBudget::add_variable(const CreationHooks::Allocation& variable) {
  const auto bytes = static_cast<double>(variable.bytes);
  const double copies = variable.is_replicated ? dense_copies_ : table_copies_;
  add(variable.trainable ? bytes * copies : bytes, fmt::format("these {} weights", to_string(variable.shape)),
      variable.is_replicated
          ? advice("; lower `dim`, `hidden` or `cross_layers`, or leave columns out with `ignore`")
          : advice("; lower `rows` or `dim`, or use more nodes"));
}

void MemoryBudget::add_saved_rows(const Checkpoint& checkpoint, Precision precision) {
  const double saved_copies = precision == Precision::bf16 ? 0.5 : 0;
  double bytes = 0;
  for (const SavedVariable& saved : checkpoint.variables()) {
    if (saved.dynamic)
      bytes += static_cast<double>(saved.shape.size() * size_of(saved.dtype)) *
               ((saved.trainable ? table_copies_ : 1) - saved_copies);
  }
  add(bytes / ranks_, "the saved tables",
      advice("; keep cold rows on disk with `table_memory`, or use more nodes"));
}

}  // namespace shardgrad::ctr::detail
