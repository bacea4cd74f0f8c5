#pragma once

#include <algorithm>
#include <functional>
#include <queue>
#include <vector>

#include "shardgrad/core/base/file.h"
#include "shardgrad/core/base/stop.h"

namespace shardgrad::detail {

/// A list of plain values in chunks, of which only the last is in memory. The others are in $TMPDIR.
template <class T>
class Spill {
 public:
  /// A sorted spill keeps each chunk in order, and can then visit all values in order.
  enum class Order : std::uint8_t { as_added, sorted };

  Spill(Index chunk_values, Order order) : chunk_values_(chunk_values), order_(order) {}

  void add(const T& value) {
    if (std::ssize(last_) == chunk_values_) write_last();
    last_.push_back(value);
  }

  Index chunk_values() const { return chunk_values_; }
  Index chunks() const { return written_chunks_ + 1; }

  /// In order, once each. Those past the end are empty.
  std::vector<T> take_chunk(Index chunk) {
    if (chunk >= written_chunks_) return std::exchange(last_, {});
    return read(chunk * chunk_values_, chunk_values_);
  }

  /// Merges the sorted chunks, and leaves the spill empty.
  template <class Visit>
  void visit_in_order(Visit visit) {
    if (written_chunks_ == 0) {
      std::sort(last_.begin(), last_.end());
      std::ranges::for_each(std::exchange(last_, {}), visit);
      return;
    }
    const Index total = written_chunks_ * chunk_values_ + std::ssize(last_);
    write_last();
    last_.shrink_to_fit();

    std::vector<Cursor> cursors;
    for (Index first = 0; first < total; first += chunk_values_)
      cursors.push_back({first, std::min(total, first + chunk_values_)});
    const auto is_later = [](const Cursor* a, const Cursor* b) { return b->front() < a->front(); };
    std::priority_queue<Cursor*, std::vector<Cursor*>, decltype(is_later)> fronts(is_later);
    for (Cursor& cursor : cursors) {
      if (refill(cursor)) fronts.push(&cursor);
    }
    while (!fronts.empty()) {
      Cursor* least = fronts.top();
      fronts.pop();
      visit(least->front());
      ++least->at;
      if (least->at < least->values.size() || refill(*least)) fronts.push(least);
    }
    written_chunks_ = 0;
    file_ = {};
  }

 private:
  // What is left of one sorted chunk: some values in memory, and those from `next` to `end` in the file.
  struct Cursor {
    Index next, end;
    std::vector<T> values;
    std::size_t at = 0;

    const T& front() const { return values[at]; }
  };

  bool refill(Cursor& cursor) const {
    constexpr Index kReadValues = (Index{64} << 10) / sizeof(T);
    check_stop();
    cursor.values = read(cursor.next, std::min(kReadValues, cursor.end - cursor.next));
    cursor.next += std::ssize(cursor.values);
    cursor.at = 0;
    return !cursor.values.empty();
  }

  std::vector<T> read(Index first, Index count) const {
    std::vector<T> values(count);
    file_.read(first * kValueBytes, values.data(), count * kValueBytes);
    return values;
  }

  void write_last() {
    if (order_ == Order::sorted) std::sort(last_.begin(), last_.end());
    if (!file_) file_ = File::scratch(scratch_folder());
    file_.write(written_chunks_ * chunk_values_ * kValueBytes, last_.data(), std::ssize(last_) * kValueBytes);
    ++written_chunks_;
    last_.clear();
  }

  static constexpr Index kValueBytes = sizeof(T);

  Index chunk_values_;
  Order order_;
  std::vector<T> last_;
  Index written_chunks_ = 0;
  File file_;
};

}  // namespace shardgrad::detail
