#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// Hashes neighbouring cells of a row together, each with a seed of its own, to the keys that `hash_text`
/// gives.
///
/// It takes empty cells, and those of four to eight bytes that are plainly ids: no byte lies below '0', as a
/// point or a comma does, and they do not start as "null" or "<NA>".
class ShortKeys {
 public:
  static constexpr std::size_t kMostCells = 64;
  /// How many entries after the last cell's `hash` may read of `ends`.
  static constexpr std::size_t kOverrun = 8;

  explicit ShortKeys(std::span<const std::uint64_t> seeds);

  /// Cell i lies from `ends[i] + 1` up to `ends[i + 1]` in a text that is padded by eight bytes. `keys` has
  /// room for `kMostCells`. Returns a bit for each cell that it has not taken.
  std::uint64_t hash(const char* text, const std::uint32_t* ends, Index* keys) const;

 private:
  std::size_t cells_;
  std::vector<std::uint64_t> masks_, empty_keys_;
};

}  // namespace shardgrad::detail
