#include "shardgrad/core/random.h"

#include <cmath>
#include <numbers>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/philox.h"
#include "shardgrad/core/kernels/random_words.h"

namespace shardgrad {
namespace {

std::uint64_t join(std::uint32_t high, std::uint32_t low) { return std::uint64_t{high} << 32 | low; }

double open_unit(std::uint64_t bits) { return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52; }

}  // namespace

Random Random::fork(std::uint64_t label) const {
  return Random(detail::hash_bytes(&label, sizeof label, key_));
}

Random Random::fork(std::string_view label) const { return Random(detail::hash_text(label, ~key_)); }

std::uint64_t Random::bits(std::uint64_t row, std::uint64_t column) const {
  const auto words = detail::philox(key_, row, column);
  return join(words[0], words[1]);
}

std::uint64_t Random::below(std::uint64_t bound, std::uint64_t row, std::uint64_t column) const {
  return detail::scale_to(bits(row, column), bound);
}

double Random::uniform(std::uint64_t row, std::uint64_t column) const { return open_unit(bits(row, column)); }

double Random::normal(std::uint64_t row, std::uint64_t column) const {
  const auto words = detail::philox(key_, row, column);
  const double radius = std::sqrt(-2 * std::log(open_unit(join(words[0], words[1]))));
  return radius * std::cos(2 * std::numbers::pi * open_unit(join(words[2], words[3])));
}

void Random::fill(std::span<const std::int64_t> rows, std::span<std::uint32_t> out) const {
  if (!rows.empty()) detail::fill_random_words(key_, rows, out.size() / rows.size(), out.data());
}

}  // namespace shardgrad
