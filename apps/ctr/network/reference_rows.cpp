#include "shardgrad/apps/ctr/network/reference_rows.h"

#include "shardgrad/apps/ctr/network/mixed_rows.h"
#include "shardgrad/apps/ctr/network/walks.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/stop.h"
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
  decltype(Reference::offsets) offsets;
};
SHARDGRAD_STORED(StoredRows, size, dense, list_weights, keys, list_splits, list_keys, list_gaps, offsets)

std::string text_of(const Reference& reference) {
  const Examples& rows = reference.rows;
  StoredRows stored{.size = rows.size,
                    .dense = rows.dense.to_vector<float>(),
                    .list_weights = rows.list_weights.to_vector<float>(),
                    .keys = rows.keys.to_vector<Index>(),
                    .list_splits = rows.lists.splits,
                    .list_keys = rows.lists.ids.to_vector<Index>(),
                    .offsets = reference.offsets};
  for (const auto& [bag, entries_before] : rows.list_gaps) stored.list_gaps.emplace_back(bag, entries_before);
  return write_document(stored);
}

template <class T>
void shuffle_at(const std::vector<Index>& places, Tensor& values, const Random& random) {
  const std::vector<T> before = values.to_vector<T>();
  for (Index i = 0; i < std::ssize(places); ++i)
    values.data<T>()[places[i]] = before[places[permute(i, std::ssize(places), random)]];
}

// A list that many rows share, such as a film's genres, is nobody's own, and a model may know it only whole.
std::vector<Index> entries_of_rare_lists(const Examples& rows, Index list, Index lists) {
  constexpr std::size_t kCommon = 5;
  const std::vector<Index>& splits = rows.lists.splits;
  const Index* ids = rows.lists.ids.data<Index>();
  std::map<std::vector<Index>, std::vector<Index>> bags_of;
  for (Index bag = list; bag < rows.lists.bags(); bag += lists)
    bags_of[std::vector(ids + splits[bag], ids + splits[bag + 1])].push_back(bag);
  std::vector<Index> places;
  for (const auto& [entries, bags] : bags_of) {
    if (bags.size() >= kCommon) continue;
    for (const Index bag : bags) {
      for (Index at = splits[bag]; at < splits[bag + 1]; ++at) places.push_back(at);
    }
  }
  return places;
}

Examples shuffled(const Examples& real, const Features& features) {
  // Only the real rows give this seed, so a model's reader cannot undo the shuffle.
  const Random random(hash_text(text_of({real})));
  const Inputs& inputs = features.inputs;
  Examples rows = with_features({.size = real.size}, inputs, [&](Index row, std::size_t column) {
    return ExampleAt{&real, permute(row, real.size, random.fork("column").fork(column))};
  });
  // A rare list or a vector is a record by itself, so its entries are shuffled too.
  const Index lists = std::ssize(inputs.lists), width = std::ssize(inputs.dense);
  for (Index list = 0; list < lists; ++list) {
    const std::vector<Index> places = entries_of_rare_lists(rows, list, lists);
    shuffle_at<Index>(places, rows.lists.ids, random.fork("list").fork(list));
    if (is_sparse(features.data.format))
      shuffle_at<float>(places, rows.list_weights, random.fork("list").fork(list));
  }
  for (std::size_t column = 0; column < inputs.slots.size(); ++column) {
    if (features.data.columns[column].role != Role::vector) continue;
    const Inputs::Slots& slots = inputs.slots[column];
    for (Index slot = slots.dense; slot < slots.dense + slots.dense_count; ++slot) {
      std::vector<Index> places(rows.size);
      for (Index row = 0; row < rows.size; ++row) places[row] = row * width + slot;
      shuffle_at<float>(places, rows.dense, random.fork("vector").fork(slot));
    }
  }
  return rows;
}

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

std::string reference_rows_of(const Source& data, const Network& network) {
  constexpr Index kMostTurns = 128;  // every run pays for these walks
  constexpr Index kFewestToHideIn = 10;
  Examples real, rows;
  network.store().communicator().together([&] {
    real = drawn_rows(data, network.features().data);
    rows = shuffled(real, network.features());
  });
  if (real.size < kFewestToHideIn) return {};
  try {
    Network scorer = network.for_scoring();
    return text_of({rows, walk(scorer, rows, real, kMostTurns).shares});
  } catch (const Stopped&) {
    throw;
  } catch (const Error&) {
    return {};  // A user's model may fail on made-up rows, and must not be lost for that.
  }
}

Reference read_reference_rows(const std::string& stored, const Inputs& inputs) {
  const auto read = read_document(stored).get<StoredRows>();
  Examples rows{.size = read.size,
                .dense = Tensor::of({read.size, std::ssize(inputs.dense)}, read.dense),
                .keys = Tensor::of({read.size, std::ssize(inputs.fields)}, read.keys),
                .list_weights = Tensor::of(read.list_weights)};
  rows.lists.splits = read.list_splits;
  rows.lists.ids = Tensor::of(read.list_keys);
  for (const auto& [bag, entries_before] : read.list_gaps) rows.list_gaps.push_back({bag, entries_before});
  return {rows, read.offsets};
}

}  // namespace shardgrad::ctr::detail
