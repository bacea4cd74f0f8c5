#include "shardgrad/apps/ctr/network/mixed_rows.h"

namespace shardgrad::ctr::detail {
namespace {

template <class T>
void copy_slots(const Tensor& from, Index from_row, Tensor& to, Index row, int first, int count) {
  const Index width = to.shape()[1];
  if (first >= 0)
    std::copy_n(from.data<T>() + from_row * width + first, count, to.data<T>() + row * width + first);
}

}  // namespace

Examples with_features(Examples base, const Inputs& inputs,
                       const std::function<ExampleAt(Index, std::size_t)>& pick) {
  base.dense = Tensor::zeros({base.size, std::ssize(inputs.dense)});
  base.keys = Tensor::zeros({base.size, std::ssize(inputs.fields)}, DType::int64);
  base.lists = {};
  base.list_gaps.clear();
  std::vector<ExampleAt> lists(inputs.lists.size());
  std::vector<Index> keys;
  std::vector<float> weights;
  for (Index row = 0; row < base.size; ++row) {
    for (std::size_t column = 0; column < inputs.slots.size(); ++column) {
      const Inputs::Slots& slots = inputs.slots[column];
      const auto [from, at] = pick(row, column);
      copy_slots<float>(from->dense, at, base.dense, row, slots.dense, slots.dense_count);
      for (const auto& [first, count] :
           {std::pair(slots.id, 1), {slots.bucket, 1}, {slots.calendar, slots.calendar_count}})
        copy_slots<Index>(from->keys, at, base.keys, row, first, count);
      if (slots.list >= 0) lists[slots.list] = {from, at};
    }
    for (Index list = 0; const auto& [from, at] : lists) {
      const Index bag = at * std::ssize(lists) + list++, begin = from->lists.splits[bag],
                  end = from->lists.splits[bag + 1];
      keys.insert(keys.end(), from->lists.ids.data<Index>() + begin, from->lists.ids.data<Index>() + end);
      weights.insert(weights.end(), from->list_weights.data<float>() + begin,
                     from->list_weights.data<float>() + end);
      for (const ListGap& gap : std::ranges::equal_range(from->list_gaps, bag, {}, &ListGap::bag))
        base.list_gaps.push_back({base.lists.bags(), gap.entries_before});
      base.lists.splits.push_back(std::ssize(keys));
    }
  }
  base.lists.ids = Tensor::of(keys);
  base.list_weights = Tensor::of(weights);
  return base;
}

}  // namespace shardgrad::ctr::detail
