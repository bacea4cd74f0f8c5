#include "shardgrad/apps/ctr/network/unknown_ids.h"

namespace shardgrad::ctr::detail {
namespace {

// A missing row reads as zeros. Its two ends tell: a vector's first weight, and the linear one.
std::vector<bool> have_weights(const AnyVariable& table, const Tensor& ids) {
  std::vector<bool> found(ids.size());
  for (const Index column : {Index{0}, table.shape()[1] - 1}) {
    const Tensor weights = embedding_lookup(table, ids, {.columns = Columns{column, column + 1}}).value();
    for (Index i = 0; i < ids.size(); ++i) found[i] = found[i] || weights.data<float>()[i] != 0;
  }
  return found;
}

}  // namespace

UnknownIds count_unknown_ids(const BlockData& block) {
  const Features& features = *block.features;
  const Examples& examples = block.examples;
  const Index fields = examples.keys.shape()[1], lists = std::ssize(features.inputs.lists);
  // For the examples' keys, and then the entries of their lists.
  enum class State : std::uint8_t { not_looked_up, unknown, known };
  std::vector<State> states(examples.keys.size() + examples.lists.ids.size());
  const auto note = [&](Index place, bool is_known) {
    states[place] = std::max(states[place], is_known ? State::known : State::unknown);
  };
  for (std::size_t g = 0; g < features.groups.size(); ++g) {
    const FieldGroup& group = features.groups[g];
    if (!group.table.is_dynamic()) continue;
    const std::vector<bool> singles = have_weights(group.table, block.ids[g].singles),
                            entries = have_weights(group.table, block.ids[g].bags.ids);
    auto single = singles.begin(), entry = entries.begin();
    for (Index e = 0; e < examples.size; ++e) {
      for (const Field& field : group.singles) {
        const bool is_known = *single++;
        if (field.sources.size() == 1) note(e * fields + field.sources[0], is_known);
      }
      for (const Field& field : group.lists) {
        const Index bag = e * lists + field.list;
        for (Index i = examples.lists.splits[bag]; i < examples.lists.splits[bag + 1]; ++i)
          note(examples.keys.size() + i, *entry++);
      }
    }
  }
  UnknownIds counts;
  const auto add = [&](State state) {
    counts.ids += state != State::not_looked_up ? 1 : 0;
    counts.unknown += state == State::unknown ? 1 : 0;
  };
  for (std::size_t c = 0; c < features.data.columns.size(); ++c) {
    if (features.data.columns[c].role != Role::categorical) continue;
    for (Index e = 0; e < examples.size; ++e) add(states[e * fields + features.inputs.slots[c].id]);
  }
  std::ranges::for_each(std::span(states).subspan(examples.keys.size()), add);
  return counts;
}

}  // namespace shardgrad::ctr::detail
