#include "shardgrad/dist/exchange/observations.h"

#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/dist/comm/wire.h"

namespace shardgrad::detail {
namespace {

void update_state(Tensor& state, const Table::Description& about, const Tensor& observed) {
  state = about.next_state(state, observed);
  if (state.shape() != about.shape || state.dtype() != about.dtype) {
    fail("state '{}' is {} {}, but its update gave {} {}", about.name, to_string(about.dtype),
         to_string(about.shape), to_string(state.dtype()), to_string(state.shape()));
  }
  const Tensor wide = state.cast(DType::float64);
  if (!all_finite(wide.data<double>(), wide.size()))
    fail("state '{}' would not be finite; nothing was updated", about.name);
}

}  // namespace

NextStates::NextStates(const Store& store, std::span<const std::vector<Observation>> blocks) {
  for (const auto& table : store.tables) {
    if (!table->about.next_state) continue;
    Tensor value = Tensor::empty(table->about.shape, table->about.dtype);
    std::copy_n(table->column(0, 0).base, value.byte_size(), value.bytes());
    states_.emplace_back(table.get(), value);
  }
  if (states_.empty()) return;
  Bytes mine;
  for (const std::vector<Observation>& block : blocks) {
    for (const auto& [table, value] : block) {
      const auto state = std::ranges::find(states_, table, &std::pair<Table*, Tensor>::first);
      if (state == states_.end()) continue;
      append_tensor(mine, Tensor::of<Index>({state - states_.begin()}));
      append_tensor(mine, value);
    }
  }
  // Ranks hold runs of blocks, so their order is that of the blocks.
  const std::vector<Tensor> all = read_tensors(store.context->communicator.all_gather(std::move(mine)));
  for (std::size_t i = 0; i < all.size(); i += 2) {
    auto& [table, value] = states_[*all[i].data<Index>()];
    update_state(value, table->about, all[i + 1]);
  }
}

void NextStates::store() const {
  for (const auto& [table, value] : states_)
    std::copy_n(value.bytes(), value.byte_size(), table->column(0, 0).base);
}

}  // namespace shardgrad::detail
