#include "shardgrad/optim/weight_average.h"

#include <algorithm>
#include <tuple>

#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad {
namespace {

using detail::Table;

constexpr const char* kLastWeights = "last_weights";

std::span<float> values_of(const Table& table, std::size_t column) {
  return {table.column(0, column).row_as<float>(0), static_cast<std::size_t>(table.about.shape.size())};
}

using Visit = std::function<void(std::span<float> weights, std::span<float> slot, bool was_filled)>;

// In pieces, on all threads.
void for_each_slot(const VariableStore& store, const Visit& visit) {
  constexpr std::size_t kPieceValues = 16384;
  std::vector<std::tuple<std::span<float>, std::span<float>, bool>> pieces;
  for (const auto& table : store.state()->tables) {
    const std::size_t column = table->find_slot(kLastWeights);
    if (column == 0 || !table->is_replicated() || !table->about.trainable) continue;
    const std::span<float> weights = values_of(*table, 0), slot = values_of(*table, column);
    const bool is_filled = std::ranges::any_of(slot, [](float value) { return value != 0; });
    for (std::size_t first = 0; first < slot.size(); first += kPieceValues) {
      const std::size_t count = std::min(kPieceValues, slot.size() - first);
      pieces.emplace_back(weights.subspan(first, count), slot.subspan(first, count), is_filled);
    }
  }
  parallel_for(std::ssize(pieces), [&](Index i) { std::apply(visit, pieces[i]); });
}

void swap_with_slots(const VariableStore& store) {
  for_each_slot(store, [](std::span<float> weights, std::span<float> slot, bool was_filled) {
    if (was_filled) std::ranges::swap_ranges(weights, slot);
  });
}

}  // namespace

LastWeightsScope::LastWeightsScope(const VariableStore& store) : store_(store) { swap_with_slots(store); }

LastWeightsScope::~LastWeightsScope() { swap_with_slots(store_); }

void LastWeightsScope::update_average(Index first_step) const {
  const auto share = static_cast<float>(
      1 / std::clamp<double>(static_cast<double>(store_.step() - first_step) / (first_step > 0 ? 3 : 10), 1,
                             1000));
  for (const auto& table : store_.state()->tables) {
    if (table->is_replicated() && table->about.trainable && table->about.dtype == DType::float32)
      table->ensure_slot({kLastWeights, table->width(), 0});
  }
  for_each_slot(store_, [share](std::span<float> weights, std::span<float> average, bool was_filled) {
    const float step = was_filled ? share : 1;
    std::ranges::transform(average, weights, average.begin(),
                           [=](float mean, float weight) { return mean + step * (weight - mean); });
  });
}

void forget_last_weights(const VariableStore& store) {
  for_each_slot(store, [](std::span<float> /*weights*/, std::span<float> slot, bool /*was_filled*/) {
    std::ranges::fill(slot, 0.0F);
  });
}

}  // namespace shardgrad
