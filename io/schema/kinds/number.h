#pragma once

// The part of encoding a number that the encoder inlines into its loop over a row's cells.

#include <bit>
#include <cstring>

#include "shardgrad/io/schema/kinds/kind.h"

namespace shardgrad::detail {

constexpr std::uint32_t kTabledLogs = 4096;
constexpr std::uint32_t kNotSmall = UINT32_MAX;

/// `signed_log` of 0, 1, 2...
inline const std::array<float, kTabledLogs>& tabled_logs() {
  static const auto logs = [] {
    std::array<float, kTabledLogs> table{};
    for (std::uint32_t i = 0; i < kTabledLogs; ++i) table[i] = signed_log(static_cast<float>(i));
    return table;
  }();
  return logs;
}

/// Parses up to seven digits, without a branch on their number; an empty cell gives 0. It reads eight bytes,
/// shifts out those past the cell, checks that each of the rest is a digit, and joins neighbours: to two
/// digits, four, eight.
inline std::uint32_t small_number(std::string_view cell) {
  if (cell.size() > 7) return kNotSmall;
  std::uint64_t digits = 0;
  std::memcpy(&digits, cell.data(), sizeof digits);
  digits = (digits ^ 0x3030303030303030) << 8 << (56 - 8 * cell.size());
  if ((((digits + 0x7676767676767676) | digits) & 0x8080808080808080) != 0) return kNotSmall;
  digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
  digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
  return static_cast<std::uint32_t>(digits * 10000 + (digits >> 32));
}

/// How many boundaries lie below the value. Counting them all, sixteen at a time, is faster than a search.
inline std::size_t bucket_of(float value, std::span<const float> boundaries) {
  using Four = float __attribute__((vector_size(16)));
  const auto test = [&](std::size_t first) {
    Four four;
    std::memcpy(&four, &boundaries[first], sizeof four);
    return four < value;  // -1 where true
  };
  decltype(test(0)) below{};
  for (std::size_t i = 0; i < boundaries.size(); i += 16) {
    below -= (test(i) + test(i + 4)) + (test(i + 8) + test(i + 12));
  }
  return below[0] + below[1] + below[2] + below[3];
}

/// Writes the dense input and the bucket's key, as far as the column has them.
[[gnu::always_inline]] inline void put_number(const ColumnPlan& plan, float logarithm, std::size_t bucket,
                                              bool is_missing, RowFeatures& row) {
  // Standardised values are cut off here, so that one wild row cannot wreck the weights.
  constexpr float kMostDeviations = 8;
  if (plan.slots.bucket < 0) {
    row.dense[plan.slots.dense] = logarithm;
    return;
  }
  // Which values are missing cannot be predicted, so a mask chooses their last bucket and their zero.
  const std::size_t missing = -static_cast<std::size_t>(is_missing);
  row.keys[plan.slots.bucket] = plan.bucket_keys[std::min(bucket | missing, plan.bucket_keys.size() - 1)];
  if (plan.slots.dense < 0) return;
  const Column& column = *plan.column;
  const float standard =
      std::clamp((logarithm - column.centre) * column.scale, -kMostDeviations, kMostDeviations);
  row.dense[plan.slots.dense] =
      std::bit_cast<float>(static_cast<std::uint32_t>(std::bit_cast<std::uint32_t>(standard) & ~missing));
}

/// Sets the buckets and the standardisation from sampled values, for data of `rows` rows.
void fit_numbers(std::vector<float>& values, Index rows, Column& column);

/// Encodes any text in a column of numbers.
Verdict encode_number(const ColumnPlan& plan, std::string_view cell, bool decimal_comma, RowFeatures& row);

/// The same, but fast for counts. Eight bytes must be readable from the cell's start. `logs` are the
/// `tabled_logs`.
[[gnu::always_inline]] inline Verdict encode_padded_number(const ColumnPlan& plan, std::string_view cell,
                                                           bool decimal_comma, const float* logs,
                                                           RowFeatures& row) {
  const std::uint32_t small = small_number(cell);
  if (small == kNotSmall) [[unlikely]]
    return encode_number(plan, cell, decimal_comma, row);
  const auto value = static_cast<float>(small);
  const std::size_t bucket =
      small < plan.small_buckets.size() ? plan.small_buckets[small] : bucket_of(value, plan.boundaries);
  if (plan.slots.id >= 0) row.keys[plan.slots.id] = key_of(cell, plan.seed);
  put_number(plan, small < kTabledLogs ? logs[small] : signed_log(value), bucket, cell.empty(), row);
  return Verdict::ok;
}

}  // namespace shardgrad::detail
