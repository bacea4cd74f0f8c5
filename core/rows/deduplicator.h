#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "shardgrad/core/dtype.h"
#include "shardgrad/core/error.h"

namespace shardgrad::detail {

/// Numbers distinct keys 0, 1, 2... in order of first appearance. Reusing one avoids allocation.
class Deduplicator {
 public:
  static constexpr std::uint32_t kAbsent = UINT32_MAX;

  /// Forgets all keys, and makes room for `most_keys` calls of `add`.
  void reset(Index most_keys) {
    if (most_keys >= Index{1} << 30) fail("{} ids are too many for one call; the limit is 2^30", most_keys);
    const std::size_t slots = std::bit_ceil(static_cast<std::size_t>(std::max<Index>(2 * most_keys, 16)));
    shift_ = std::countl_zero(slots - 1);
    slots_.assign(slots, 0);
    if (std::ssize(keys_) < most_keys + 2) keys_.resize(most_keys + 2);
    size_ = 0;
  }

  /// Writes the number of each of `keys` to `numbers`.
  void add(std::span<const Index> keys, std::uint32_t* numbers) {
    std::uint32_t* slots = slots_.data();
    Index* known = keys_.data();
    const std::size_t mask = slots_.size() - 1;
    const int shift = shift_;
    std::uint32_t size = size_;
    for (const Index key : keys) {
      // An empty slot points at known[0], so "new" and "seen" take the same, predictable, branch.
      known[0] = key;
      std::size_t slot = home(key, shift);
      std::uint32_t entry = slots[slot];
      while (known[entry] != key) entry = slots[slot = (slot + 1) & mask];
      known[size + 1] = key;
      const auto is_new = static_cast<std::uint32_t>(entry == 0);
      size += is_new;
      entry |= size & (0U - is_new);
      slots[slot] = entry;
      *numbers++ = entry - 1;
    }
    size_ = size;
  }

  std::uint32_t add(Index key) {
    std::uint32_t number = 0;
    add({&key, 1}, &number);
    return number;
  }

  std::uint32_t find(Index key) const {
    std::size_t slot = home(key, shift_);
    while (slots_[slot] != 0 && keys_[slots_[slot]] != key) slot = (slot + 1) & (slots_.size() - 1);
    return slots_[slot] - 1;
  }

  Index size() const { return size_; }
  std::span<const Index> keys() const { return {keys_.data() + 1, size_}; }

 private:
  static std::size_t home(Index key, int shift) {
    return static_cast<std::uint64_t>(key) * 0x9E3779B97F4A7C15 >> shift;
  }

  std::vector<std::uint32_t> slots_;  // 0, or a position in keys_
  std::vector<Index> keys_ = std::vector<Index>(2);
  std::uint32_t size_ = 0;
  int shift_ = 0;
};

}  // namespace shardgrad::detail
