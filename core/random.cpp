#include "shardgrad/core/random.h"

#include <Random123/philox.h>

#include <cmath>
#include <numbers>

#include "shardgrad/core/base/hash.h"

namespace shardgrad {
namespace {

// Seven rounds is the fewest with which Philox passes BigCrush.
using Philox = r123::Philox4x32_R<7>;

Philox::ctr_type draw(std::uint64_t key, std::uint64_t row, std::uint64_t column) {
  const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  return Philox()({{low(row), low(row >> 32), low(column), low(column >> 32)}}, {{low(key), low(key >> 32)}});
}

std::uint64_t join(std::uint32_t high, std::uint32_t low) { return std::uint64_t{high} << 32 | low; }

double open_unit(std::uint64_t bits) { return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52; }

}  // namespace

Random Random::fork(std::uint64_t label) const {
  return Random(detail::hash_bytes(&label, sizeof label, key_));
}

Random Random::fork(std::string_view label) const { return Random(detail::hash_text(label, ~key_)); }

std::uint64_t Random::bits(std::uint64_t row, std::uint64_t column) const {
  const auto words = draw(key_, row, column);
  return join(words[0], words[1]);
}

std::uint64_t Random::below(std::uint64_t bound, std::uint64_t row, std::uint64_t column) const {
  return detail::scale_to(bits(row, column), bound);
}

double Random::uniform(std::uint64_t row, std::uint64_t column) const { return open_unit(bits(row, column)); }

double Random::normal(std::uint64_t row, std::uint64_t column) const {
  const auto words = draw(key_, row, column);
  const double radius = std::sqrt(-2 * std::log(open_unit(join(words[0], words[1]))));
  return radius * std::cos(2 * std::numbers::pi * open_unit(join(words[2], words[3])));
}

void Random::fill(std::span<const std::int64_t> rows, std::span<std::uint32_t> out) const {
  if (rows.empty()) return;
  const std::size_t width = out.size() / rows.size();
  std::uint32_t* next = out.data();
  for (const std::int64_t row : rows) {
    for (std::size_t column = 0; column < width; column += 4) {
      const auto words = draw(key_, row, column / 4);
      for (std::size_t i = 0; i < 4; ++i) {
        if (column + i < width) *next++ = words[i];
      }
    }
  }
}

}  // namespace shardgrad
