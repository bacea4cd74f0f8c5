#include "shardgrad/apps/retrieval/model/sides.h"

#include <numeric>

namespace shardgrad::retrieval {
namespace {

Initializer small_values() { return init::normal(0, 0.02); }

// Of each entry within its history.
Tensor positions_in(const Ragged& histories) {
  Tensor positions = Tensor::empty(histories.ids.shape(), DType::int64);
  for (Index i = 0; i < histories.bags(); ++i)
    std::iota(positions.data<Index>() + histories.splits[i],
              positions.data<Index>() + histories.splits[i + 1], 0);
  return positions;
}

}  // namespace

SideInputs::SideInputs(std::span<const Subject> subjects)
    : keys(Tensor::empty({std::ssize(subjects)}, DType::int64)) {
  std::ranges::transform(subjects, keys.data<Index>(), &Subject::key);
  std::vector<Index> all;
  for (const Subject& subject : subjects) {
    all.insert(all.end(), subject.entries.begin(), subject.entries.end());
    entries.splits.push_back(std::ssize(all));
  }
  entries.ids = Tensor::of(all);
}

void Side::declare(const SideInputs& inputs, const Declaration& ids) const {
  if (key_table) ids.add(*key_table, inputs.keys);
  if (entry_table) ids.add(*entry_table, inputs.entries.ids);
}

Tower::Tower(const Scope& vars, const TrainConfig::Model& model, bool has_features)
    : dropout_(*model.dropout) {
  const Index dim = *model.dim;
  key_table = vars.dynamic_variable("ids", dim, {.initializer = small_values()});
  if (!has_features) return;
  entry_table = vars.dynamic_variable("features", dim, {.initializer = small_values()});
  layers_.emplace(vars / "layers", std::vector{dim, dim, dim});
}

Var Tower::vectors(const SideInputs& inputs) const {
  const Var own = embedding_lookup(key_table.value(), inputs.keys);
  if (!layers_) return own;
  // Training hides some ids, so that features learn to stand in for the id of a newcomer.
  const Var is_shown = dropout(Tensor::full({inputs.size(), 1}, 1), dropout_) > 0;
  const Var both = own * is_shown + embedding_lookup_sparse(entry_table.value(), inputs.entries,
                                                            {.combiner = Combiner::sqrtn});
  return both + (*layers_)(both);
}

HistoryReader::HistoryReader(const Scope& vars, const TrainConfig::Model& model, const DynamicVariable& items)
    : positions_(vars.variable("positions", {*model.length, *model.dim}, {.initializer = small_values()})),
      input_norm_(vars / "input_norm", *model.dim),
      output_norm_(vars / "output_norm", *model.dim),
      dropout_(*model.dropout) {
  entry_table = items;
  for (Index layer = 0; layer < *model.layers; ++layer)
    blocks_.emplace_back(vars / "blocks" / std::to_string(layer), *model.dim,
                         TransformerOptions{.heads = *model.heads, .dropout = dropout_});
}

Var HistoryReader::vectors(const SideInputs& inputs) const {
  const Ragged& histories = inputs.entries;
  const Var items = embedding_lookup(entry_table.value(), histories.ids);
  Var states = dropout(input_norm_(items + gather(positions_, positions_in(histories))), dropout_);
  for (const TransformerBlock& block : blocks_)
    states = block(states, {.causal = true, .splits = histories.splits});
  return output_norm_(states);
}

}  // namespace shardgrad::retrieval
