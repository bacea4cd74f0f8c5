#pragma once

#include <array>

#include "shardgrad/core/kernels/plain_math.h"

namespace shardgrad::detail {

/// Joins `term(0)` up to `term(count - 1)`. It keeps a fixed number of partial results, which the compiler
/// holds in vectors, so the order is the same on every instruction set. `start` must be neutral.
template <class Result, class Term, class Join>
[[gnu::always_inline]] inline Result reduce_terms(Index count, Result start, const Term& term,
                                                  const Join& join) {
  constexpr Index kPartials = 16;
  Result result = start;
  Index i = 0;
  if (count >= kPartials) {
    std::array<Result, kPartials> partials;
    partials.fill(start);
    for (; i + kPartials <= count; i += kPartials) {
#pragma GCC unroll 1
      for (Index j = 0; j < kPartials; ++j) partials[j] = join(partials[j], term(i + j));
    }
#pragma GCC unroll 4
    for (Index half = kPartials / 2; half > 0; half /= 2) {
#pragma GCC unroll 1
      for (Index j = 0; j < half; ++j) partials[j] = join(partials[j], partials[j + half]);
    }
    result = partials[0];
  }
  for (; i < count; ++i) result = join(result, term(i));
  return result;
}

/// Floats are added in double, or a sum over millions would stop growing.
template <class T>
using SumOf = std::conditional_t<std::is_floating_point_v<T>, double, Index>;

template <class Term>
[[gnu::always_inline]] inline auto sum_terms(Index count, const Term& term) {
  using Sum = SumOf<decltype(term(0))>;
  return reduce_terms(count, Sum{0}, term, [](Sum a, Sum b) { return a + b; });
}

}  // namespace shardgrad::detail
