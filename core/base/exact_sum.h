#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace shardgrad::detail {

/// Adds doubles without rounding, so the total is the same in any order and grouping.
class ExactSum {
 public:
  void add(double value);
  void add(const ExactSum& other);
  /// NaN if any term was not finite.
  double value() const;

  /// The state, which may be summed word by word over ranks.
  std::span<std::int64_t> words() {
    carry();
    return words_;
  }

 private:
  void carry();

  // 32 bits of a fixed-point number in each word, lowest first; the last word counts non-finite terms.
  static constexpr int kDigits = 68;
  std::array<std::int64_t, kDigits + 1> words_{};
  int uncarried_terms_ = 0;
};

}  // namespace shardgrad::detail
