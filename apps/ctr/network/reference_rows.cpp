#include "shardgrad/apps/ctr/network/reference_rows.h"

#include "shardgrad/io/encode/encoder.h"
#include "shardgrad/io/files/json.h"
#include "shardgrad/io/sources/order.h"

namespace shardgrad::ctr::detail {
namespace {

struct StoredRows {
  Index size = 0;
  std::vector<float> dense, list_weights;
  std::vector<Index> keys, list_splits, list_keys;
  std::vector<std::pair<Index, Index>> list_gaps;
};
SHARDGRAD_STORED(StoredRows, size, dense, list_weights, keys, list_splits, list_keys, list_gaps)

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

Examples unlabelled_examples(Index size, const DataSchema& schema) {
  return {.size = size, .targets = std::vector(schema.targets.size(), Tensor::zeros({size, 1}))};
}

Examples drawn_rows(const Source& data, const DataSchema& schema) {
  constexpr Index kFewestRows = 16, kMostRows = 256, kMostValues = 32'768;
  const Encoder encoder(schema, data, {.labels = Labels::optional});
  const auto draw = [&](Index count) {
    // One from each equal stretch of the data, so that no period in it can be missed.
    std::vector<RowRange> ranges;
    count = std::min(count, data.size());
    for (Index i = 0; i < count; ++i) {
      const Index first = data.size() * i / count, stretch = data.size() * (i + 1) / count - first;
      const Index row = first + permute(0, stretch, Random().fork(i));
      ranges.push_back({row, row + 1});
    }
    RowBuffer buffer;
    data.read(ranges, buffer);
    return encoder.encode(buffer.rows);
  };
  const Examples few = draw(kFewestRows);
  const Index values = 1 + few.dense.size() + few.keys.size() + few.lists.ids.size();
  return draw(std::clamp(kMostValues * kFewestRows / values, kFewestRows, kMostRows));
}

std::string reference_rows_of(const Source& data, const DataSchema& schema) {
  const Examples drawn = drawn_rows(data, schema);
  const Examples rows =
      with_features({.size = drawn.size}, Inputs(schema), [&](Index row, std::size_t column) {
        return ExampleAt{&drawn, permute(row, drawn.size, Random().fork(lower(schema.columns[column].name)))};
      });
  StoredRows stored{rows.size,
                    rows.dense.to_vector<float>(),
                    rows.list_weights.to_vector<float>(),
                    rows.keys.to_vector<Index>(),
                    rows.lists.splits,
                    rows.lists.ids.to_vector<Index>()};
  for (const auto& [bag, entries_before] : rows.list_gaps) stored.list_gaps.emplace_back(bag, entries_before);
  return write_document(stored);
}

Examples read_reference_rows(const std::string& stored, const Inputs& inputs) {
  const auto read = read_document(stored).get<StoredRows>();
  Examples rows{.size = read.size,
                .dense = Tensor::of({read.size, std::ssize(inputs.dense)}, read.dense),
                .keys = Tensor::of({read.size, std::ssize(inputs.fields)}, read.keys),
                .list_weights = Tensor::of(read.list_weights)};
  rows.lists.splits = read.list_splits;
  rows.lists.ids = Tensor::of(read.list_keys);
  for (const auto& [bag, entries_before] : read.list_gaps) rows.list_gaps.push_back({bag, entries_before});
  return rows;
}

}  // namespace shardgrad::ctr::detail
