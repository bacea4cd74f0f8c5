#include "shardgrad/optim/weight_average.h"

#include <algorithm>

#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad {
namespace {

using detail::Table;

constexpr const char* kLastWeights = "last_weights";

std::span<float> values_of(const Table& table, std::size_t column) {
  return {table.column(0, column).row_as<float>(0), static_cast<std::size_t>(table.about.shape.size())};
}

bool is_filled(std::span<const float> slot) {
  return std::ranges::any_of(slot, [](float value) { return value != 0; });
}

void for_each_slot(const VariableStore& store,
                   const std::function<void(std::span<float> weights, std::span<float> slot)>& visit) {
  for (const auto& table : store.state()->tables) {
    const std::size_t column = table->find_slot(kLastWeights);
    if (column != 0 && table->is_replicated() && table->about.trainable &&
        is_filled(values_of(*table, column)))
      visit(values_of(*table, 0), values_of(*table, column));
  }
}

void swap_with_slots(const VariableStore& store) {
  for_each_slot(store, [](std::span<float> weights, std::span<float> slot) {
    std::ranges::swap_ranges(weights, slot);
  });
}

}  // namespace

LastWeightsScope::LastWeightsScope(const VariableStore& store) : store_(store) { swap_with_slots(store); }

LastWeightsScope::~LastWeightsScope() { swap_with_slots(store_); }

void LastWeightsScope::update_average(Index first_step) const {
  const auto share = static_cast<float>(
      1 / std::clamp<double>(static_cast<double>(store_.step() - first_step) / (first_step > 0 ? 3 : 10), 1,
                             1000));
  const auto& tables = store_.state()->tables;
  parallel_for(std::ssize(tables), [&](Index t) {
    Table& table = *tables[t];
    if (!table.is_replicated() || !table.about.trainable || table.about.dtype != DType::float32) return;
    const std::span<float> average = values_of(table, table.ensure_slot({kLastWeights, table.width(), 0}));
    const float step = is_filled(average) ? share : 1;
    std::ranges::transform(average, values_of(table, 0), average.begin(),
                           [=](float mean, float weight) { return mean + step * (weight - mean); });
  });
}

void forget_last_weights(const VariableStore& store) {
  for_each_slot(store,
                [](std::span<float> /*weights*/, std::span<float> slot) { std::ranges::fill(slot, 0.0F); });
}

}  // namespace shardgrad
