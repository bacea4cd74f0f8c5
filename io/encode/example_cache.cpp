// A record is a row's keys, dense inputs, targets, weight and slice, the length of each list, and then the
// lists' keys and weights.

#include "shardgrad/io/encode/example_cache.h"

#include <atomic>
#include <cstring>

#include "shardgrad/core/base/prefetch.h"

namespace shardgrad::detail {
namespace {

constexpr Index kFirstStart = 2;
constexpr Index kWordsPerEntry = 3;
constexpr Index kFromCache = -1;  // as a row's offset

template <class T>
void put_words(const T* values, Index count, std::uint32_t*& to) {
  if (count > 0) std::memcpy(to, values, count * sizeof(T));
  to += count * sizeof(T) / sizeof *to;
}

template <class T>
void take_words(const std::uint32_t*& from, Index count, T* values) {
  if (count > 0) std::memcpy(values, from, count * sizeof(T));
  from += count * sizeof(T) / sizeof *from;
}

}  // namespace

ExampleCache::ExampleCache(const Encoder& encoder, const Inputs& inputs, const RowChoice& holdout,
                           const Communicator& node, Index bytes)
    : encoder_(&encoder),
      text_(&encoder.source()),
      holdout_(holdout),
      dense_(std::ssize(inputs.dense)),
      fields_(std::ssize(inputs.fields)),
      lists_(std::ssize(inputs.lists)),
      targets_(std::ssize(encoder.schema().targets)),
      weights_(encoder.has_weights() ? 1 : 0),
      slices_(encoder.has_slices() ? 1 : 0) {
  const Index capacity = std::min<Index>(bytes / 4, UINT32_MAX),
              needed = kFirstStart + size() * (1 + fixed_words());
  if (needed > capacity) return;
  const std::span<std::byte> shared = memory_.emplace(node, 4 * (lists_ == 0 ? needed : capacity)).bytes();
  words_ = {reinterpret_cast<std::uint32_t*>(shared.data()),
            std::min<std::size_t>(shared.size() / 4, capacity)};
}

Index ExampleCache::fixed_words() const {
  return 2 * fields_ + dense_ + targets_ + weights_ + slices_ + lists_;
}

bool ExampleCache::holds(RowRange range) const {
  if (words_.empty()) return false;
  for (Index number = range.begin; number < std::min(range.end, size()); ++number) {
    if (std::atomic_ref(words_[kFirstStart + number]).load(std::memory_order_acquire) == 0 &&
        !holdout_.holds(number))
      return false;
  }
  return true;
}

void ExampleCache::read(std::span<const RowRange> ranges, RowBuffer& buffer) const {
  if (!std::ranges::all_of(ranges, [&](const RowRange& range) { return holds(range); }))
    return text_->read(ranges, buffer);
  // One row is read all the same, so that a file that has changed ends a run whatever is kept.
  if (!ranges.empty() && ranges[0].begin < ranges[0].end) {
    const RowRange first{ranges[0].begin, ranges[0].begin + 1};
    text_->read({&first, 1}, buffer);
  }
  list_rows(ranges, buffer);
  for (Row& row : buffer.rows) row.offset = kFromCache;
}

void ExampleCache::read_ahead(RowRange range) const {
  if (!holds(range)) text_->read_ahead(range);
}

Examples ExampleCache::encode(std::span<const Row> rows) const {
  if (!rows.empty() && rows[0].offset == kFromCache) return recall(rows);
  Examples examples = encoder_->encode(rows);
  if (!words_.empty()) keep(rows, examples);
  return examples;
}

void ExampleCache::keep(std::span<const Row> rows, const Examples& examples) const {
  std::vector<std::pair<Index, Index>> fresh;  // the example and its row number
  const auto entries_before = [&](Index example) { return examples.lists.splits[example * lists_]; };
  Index words = 0, example = 0;
  auto bad = examples.bad.begin();
  for (const Row& row : rows) {
    if (bad != examples.bad.end() && bad->row.number == row.number) {
      ++bad;
      continue;
    }
    // A record has no place for gaps, so a row with one is parsed each time.
    const auto gap = std::ranges::lower_bound(examples.list_gaps, example * lists_, {}, &ListGap::bag);
    const bool has_gap = gap != examples.list_gaps.end() && gap->bag < (example + 1) * lists_;
    if (!has_gap && !holds({row.number, row.number + 1})) {
      fresh.emplace_back(example, row.number);
      words += fixed_words() + kWordsPerEntry * (entries_before(example + 1) - entries_before(example));
    }
    ++example;
  }
  const Index start =
      kFirstStart + size() + std::atomic_ref(*reinterpret_cast<Index*>(words_.data())).fetch_add(words);
  if (start + words > std::ssize(words_)) return;

  memory_->will_write(4 * start, 4 * (start + words));
  std::uint32_t* to = words_.data() + start;
  for (const auto& [e, number] : fresh) {
    const auto record = static_cast<std::uint32_t>(to - words_.data());
    put_words(examples.keys.data<Index>() + e * fields_, fields_, to);
    put_words(examples.dense.data<float>() + e * dense_, dense_, to);
    for (const Tensor& target : examples.targets) put_words(target.data<float>() + e, 1, to);
    if (weights_ > 0) put_words(examples.weights.data<float>() + e, 1, to);
    if (slices_ > 0) *to++ = examples.slices[e];
    for (Index bag = e * lists_; bag < (e + 1) * lists_; ++bag)
      *to++ = examples.lists.splits[bag + 1] - examples.lists.splits[bag];
    const Index first = entries_before(e), entries = entries_before(e + 1) - first;
    put_words(examples.lists.ids.data<Index>() + first, entries, to);
    put_words(examples.list_weights.data<float>() + first, entries, to);
    std::atomic_ref(words_[kFirstStart + number]).store(record, std::memory_order_release);
  }
}

Examples ExampleCache::recall(std::span<const Row> rows) const {
  constexpr Index kRowsAhead = 12, kWordsPerLine = 16;
  const Index count = std::ssize(rows);
  Examples examples{.size = count,
                    .dense = Tensor::empty({count, dense_}),
                    .keys = Tensor::empty({count, fields_}, DType::int64)};
  for (Index t = 0; t < targets_; ++t) examples.targets.push_back(Tensor::empty({count, 1}));
  if (weights_ > 0) examples.weights = Tensor::empty({count, 1});
  std::vector<const std::uint32_t*> records;
  for (const Row& row : rows)
    records.push_back(words_.data() +
                      std::atomic_ref(words_[kFirstStart + row.number]).load(std::memory_order_acquire));

  auto* keys = examples.keys.data<Index>();
  auto* dense = examples.dense.data<float>();
  std::vector<Index> list_keys;
  std::vector<float> list_weights;
  for (Index e = 0; e < count; ++e) {
    for (Index at = 0; e + kRowsAhead < count && at < fixed_words() + kWordsPerLine; at += kWordsPerLine)
      prefetch_far(records[e + kRowsAhead] + at);
    const std::uint32_t* from = records[e];
    take_words(from, fields_, keys + e * fields_);
    take_words(from, dense_, dense + e * dense_);
    for (Tensor& target : examples.targets) take_words(from, 1, target.data<float>() + e);
    if (weights_ > 0) take_words(from, 1, examples.weights.data<float>() + e);
    if (slices_ > 0) examples.slices.push_back(static_cast<int>(*from++));
    if (lists_ == 0) continue;
    std::vector<Index>& splits = examples.lists.splits;
    const Index first = splits.back();
    for (Index list = 0; list < lists_; ++list) splits.push_back(splits.back() + *from++);
    list_keys.resize(splits.back());
    list_weights.resize(splits.back());
    take_words(from, splits.back() - first, list_keys.data() + first);
    take_words(from, splits.back() - first, list_weights.data() + first);
  }
  examples.lists.ids = Tensor::of(list_keys);
  examples.list_weights = Tensor::of(list_weights);
  return examples;
}

}  // namespace shardgrad::detail
