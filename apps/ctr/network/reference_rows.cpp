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

}  // namespace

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
  const Examples rows = drawn_rows(data, schema);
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
