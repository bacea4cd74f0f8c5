// Helpers for kernel files, which Highway compiles once for each instruction set.

#if defined(SHARDGRAD_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDGRAD_LANES_INL_H
#undef SHARDGRAD_LANES_INL_H
#else
#define SHARDGRAD_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "shardgrad/core/dtype.h"

// Highway 1.0 dispatches plain functions only. The first macro names a template's float and double forms in
// each target; the second defines the public template that dispatches to them.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SHARDGRAD_KERNEL_TYPES(name)          \
  constexpr auto& name##_float = name<float>; \
  constexpr auto& name##_double = name<double>;

#define SHARDGRAD_EXPORT_KERNEL(name, parameters, arguments, Result) \
  HWY_EXPORT(name##_float);                                          \
  HWY_EXPORT(name##_double);                                         \
  template <class T>                                                 \
  Result name parameters {                                           \
    if constexpr (std::is_same_v<T, float>) {                        \
      return HWY_DYNAMIC_DISPATCH(name##_float) arguments;           \
    } else {                                                         \
      return HWY_DYNAMIC_DISPATCH(name##_double) arguments;          \
    }                                                                \
  }                                                                  \
  template decltype(name<float>) name<float>;                        \
  template decltype(name<double>) name<double>;
// NOLINTEND(bugprone-macro-parentheses)

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Calls `body(tag, offset)` so as to cover `count` elements, with the widest vectors that fit.
template <class T, class Count, class Body>
HWY_INLINE void for_lanes(Count count, const Body& body) {
  const hn::ScalableTag<T> wide;
  const hn::CappedTag<T, 4> narrow;
  const hn::CappedTag<T, 1> single;
  constexpr Index kWide = hn::MaxLanes(wide);
  constexpr Index kNarrow = hn::MaxLanes(narrow);
  Index i = 0;
  for (; i + kWide <= count; i += kWide) body(wide, i);
  for (; i + kNarrow <= count; i += kNarrow) body(narrow, i);
  for (; i < count; ++i) body(single, i);
}

/// Calls `body(width)`, with a compile-time constant for the usual row widths, whose loops then unroll.
template <class Body>
HWY_INLINE void with_width(Index width, const Body& body) {
  switch (width) {
    case 1:
      return body(std::integral_constant<Index, 1>());
    case 16:
      return body(std::integral_constant<Index, 16>());
    case 17:
      return body(std::integral_constant<Index, 17>());
    default:
      return body(width);
  }
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
