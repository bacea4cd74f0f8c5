#pragma once

// Records of any length, as 64-bit words, and the ranks that they go to. A list or a text is its length and
// then its contents; a text is filled up with zeros to a whole word.

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <string_view>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::retrieval {

using namespace shardgrad::detail;

using Words = std::vector<Index>;

constexpr std::size_t words_for(std::size_t bytes) { return (bytes + sizeof(Index) - 1) / sizeof(Index); }

/// One word for a number below 2^32 and a float.
inline Index packed(Index number, float value) { return number << 32 | std::bit_cast<std::uint32_t>(value); }
inline Index number_in(Index word) { return static_cast<Index>(static_cast<std::uint64_t>(word) >> 32); }
inline float float_in(Index word) { return std::bit_cast<float>(static_cast<std::uint32_t>(word)); }

inline void sort_distinct(Words& words) {
  std::ranges::sort(words);
  words.erase(std::ranges::unique(words).begin(), words.end());
}

inline void put_list(Words& words, std::span<const Index> list) {
  words.push_back(std::ssize(list));
  words.insert(words.end(), list.begin(), list.end());
}

inline void put_text(Words& words, std::string_view text) {
  words.push_back(std::ssize(text));
  const std::size_t start = words.size();
  words.resize(start + words_for(text.size()));
  if (!text.empty()) std::memcpy(&words[start], text.data(), text.size());
}

/// Takes words off the front. What it returns points into them.
class WordReader {
 public:
  explicit WordReader(std::span<const Index> words) : rest_(words) {}

  bool done() const { return rest_.empty(); }
  std::size_t size() const { return rest_.size(); }
  Index word() { return take(1)[0]; }
  std::span<const Index> list() { return take(word()); }
  std::string_view text() {
    const std::size_t size = word();
    return {reinterpret_cast<const char*>(take(words_for(size)).data()), size};
  }

 private:
  std::span<const Index> take(std::size_t count) {
    const std::span<const Index> taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  std::span<const Index> rest_;
};

/// Owners hold equal ranges of keys, so their sorted keys, one owner after another, are sorted too.
constexpr Index owner_of(Index key, Index owners) {
  return static_cast<Index>(scale_to(static_cast<std::uint64_t>(key) ^ (1ULL << 63), owners));
}

/// A collective that sends `outgoing[r]` to rank r, and returns what each rank has sent here.
inline std::vector<Words> deliver(std::vector<Words> outgoing, const Communicator& world) {
  std::vector<Words> incoming;
  world.all_to_all(outgoing, incoming);
  return incoming;
}

/// A collective: all ranks' values end to end, on every rank.
template <class T>
std::vector<T> concatenated(std::vector<T> mine, const Communicator& world) {
  std::vector<T> all;
  for (const std::vector<T>& some : world.all_gather(std::move(mine)))
    all.insert(all.end(), some.begin(), some.end());
  return all;
}

/// A collective: the sum of `value` over the ranks before this one.
inline Index sum_before(Index value, const Communicator& world) {
  const Words by_rank = concatenated(Words{value}, world);
  return std::accumulate(by_rank.begin(), by_rank.begin() + world.rank(), Index{0});
}

/// Calls `work(first, size)` for pieces of this rank's `count` things, and equally often on every rank, so
/// that it may call collectives. It can be stopped.
inline void in_pieces(const Communicator& world, Index count, Index piece,
                      const std::function<void(Index, Index)>& work) {
  const Index most = world.max(count);
  for (Index first = 0; first < most; first += piece) {
    world.together(check_stop);
    work(std::min(first, count), std::clamp<Index>(count - first, 0, piece));
  }
}

}  // namespace shardgrad::retrieval
