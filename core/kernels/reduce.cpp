#include "shardgrad/core/kernels/reduce.h"

#include <algorithm>
#include <limits>

#include "shardgrad/core/kernels/reduce_terms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

// Reduces the middle axis of [outer, terms, inner].
template <class T, class Result, class Join>
HWY_NOINLINE HWY_FLATTEN void reduce_middle(const Tensor& x, Result start, Join join, Tensor& result) {
  const Index outer = x.shape()[0], terms = x.shape()[1], inner = x.shape()[2];
  const T* in = x.data<T>();
  T* out = result.data<T>();
  if (inner == 1) {
    for (Index i = 0; i < outer; ++i, in += terms)
      out[i] = static_cast<T>(reduce_terms(terms, start, [=](Index j) HWY_ATTR { return in[j]; }, join));
    return;
  }
  std::vector<Result> partials(inner);
  for (Index i = 0; i < outer; ++i, out += inner) {
    Result* HWY_RESTRICT partial = partials.data();
    std::fill_n(partial, inner, start);
    for (Index term = 0; term < terms; ++term, in += inner) {
      for (Index j = 0; j < inner; ++j) partial[j] = join(partial[j], in[j]);
    }
    for (Index j = 0; j < inner; ++j) out[j] = static_cast<T>(partial[j]);
  }
}

}  // namespace

void reduce_middle(Reduction reduction, const Tensor& x, Tensor& result) {
  with_type(x.dtype(), [&]<class T>() HWY_ATTR {
    using Limits = std::numeric_limits<T>;
    using Sum = SumOf<T>;
    constexpr T kMost = Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr T kLeast = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    switch (reduction) {
      case Reduction::sum:
        return reduce_middle<T>(x, Sum{0}, [](Sum a, Sum b) HWY_ATTR { return a + b; }, result);
      case Reduction::max:
        return reduce_middle<T>(x, kLeast, [](T a, T b) HWY_ATTR { return plain::larger(a, b); }, result);
      case Reduction::min:
        return reduce_middle<T>(x, kMost, [](T a, T b) HWY_ATTR { return plain::smaller(a, b); }, result);
    }
  });
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

HWY_EXPORT(reduce_middle);

// One pass for each stretch of neighbouring reduced axes, the last first.
Tensor reduced_to(Reduction reduction, const Tensor& x, const Shape& shape) {
  if (x.size() == shape.size()) return x.reshaped(shape);
  const Shape& whole = x.shape();
  const int missing_axes = whole.rank() - shape.rank();
  const auto is_reduced = [&](int axis) { return axis < missing_axes || shape[axis - missing_axes] == 1; };
  Tensor rest = x;
  Index inner = 1;
  for (int axis = whole.rank() - 1; axis >= 0; --axis) {
    Index terms = 1;
    for (; axis >= 0 && is_reduced(axis); --axis) terms *= whole[axis];
    if (terms != 1) {
      const Index outer = whole.before(axis + 1).size();
      Tensor result = Tensor::empty({outer, inner}, x.dtype());
      HWY_DYNAMIC_DISPATCH(reduce_middle)(reduction, rest.reshaped({outer, terms, inner}), result);
      rest = result;
    }
    if (axis >= 0) inner *= whole[axis];
  }
  return rest.reshaped(shape);
}

}  // namespace shardgrad::detail
#endif
