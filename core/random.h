#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace shardgrad {

/// Counter-based random numbers (Philox): each value is a pure function of the stream and of a row and
/// column, so it is the same whichever rank or thread asks, in whatever order.
class Random {
 public:
  Random() = default;
  explicit Random(std::uint64_t seed) : key_(seed) {}

  /// An independent stream.
  Random fork(std::uint64_t label) const;
  Random fork(std::string_view label) const;

  /// 64 random bits.
  std::uint64_t bits(std::uint64_t row, std::uint64_t column = 0) const;
  /// Uniform in [0, bound).
  std::uint64_t below(std::uint64_t bound, std::uint64_t row, std::uint64_t column = 0) const;
  /// Uniform in (0, 1).
  double uniform(std::uint64_t row, std::uint64_t column = 0) const;
  double normal(std::uint64_t row, std::uint64_t column = 0) const;

  /// Fills `out` with an equal run of random words for each of `rows`. Far faster than one call a value.
  void fill(std::span<const std::int64_t> rows, std::span<std::uint32_t> out) const;

 private:
  std::uint64_t key_ = 0;
};

}  // namespace shardgrad
