#include "shardgrad/core/kernels/elementwise.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {

template <class T>
void add(const T* a, const T* b, Index count, T* out) {
  for_lanes<T>(count, [=](auto d, Index i)
                          HWY_ATTR { hn::StoreU(hn::LoadU(d, a + i) + hn::LoadU(d, b + i), d, out + i); });
}

template <class T>
bool all_finite(const T* values, Index count) {
  bool finite = true;
  for_lanes<T>(count, [&](auto d, Index i) HWY_ATTR {
    // x - x is zero for a finite x, and NaN otherwise.
    const auto x = hn::LoadU(d, values + i);
    if (!hn::AllTrue(d, hn::Sub(x, x) == hn::Zero(d))) finite = false;
  });
  return finite;
}

template <class T>
void relu_gradient(const T* upstream, const T* activation, Index count, T* out) {
  for_lanes<T>(count, [=](auto d, Index i) HWY_ATTR {
    hn::StoreU(hn::IfThenElseZero(hn::LoadU(d, activation + i) > hn::Zero(d), hn::LoadU(d, upstream + i)), d,
               out + i);
  });
}

template <class T>
void sum_rows(const T* matrix, Index rows, Index columns, T* out) {
  std::fill_n(out, columns, T{0});
  for (Index i = 0; i < rows; ++i) add(out, matrix + i * columns, columns, out);
}

template <class T>
void scale_columns(Band<const T> x, const T* factors, Index rows, Index columns, Band<T> out) {
  for (Index i = 0; i < rows; ++i, x.data += x.row_stride, out.data += out.row_stride) {
    for_lanes<T>(columns, [=](auto d, Index j) HWY_ATTR {
      hn::StoreU(hn::LoadU(d, x.data + j) * hn::LoadU(d, factors + j), d, out.data + j);
    });
  }
}

template <class T>
void dot_columns(Band<const T> a, Band<const T> b, Index rows, Index columns, T* out) {
  std::fill_n(out, columns, T{0});
  for (Index i = 0; i < rows; ++i, a.data += a.row_stride, b.data += b.row_stride) {
    for_lanes<T>(columns, [=](auto d, Index j) HWY_ATTR {
      hn::StoreU(hn::LoadU(d, out + j) + hn::LoadU(d, a.data + j) * hn::LoadU(d, b.data + j), d, out + j);
    });
  }
}

SHARDGRAD_KERNEL_TYPES(scale_columns)
SHARDGRAD_KERNEL_TYPES(dot_columns)
SHARDGRAD_KERNEL_TYPES(add)
SHARDGRAD_KERNEL_TYPES(all_finite)
SHARDGRAD_KERNEL_TYPES(relu_gradient)
SHARDGRAD_KERNEL_TYPES(sum_rows)

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

SHARDGRAD_EXPORT_KERNEL(add, (const T* a, const T* b, Index count, T* out), (a, b, count, out), void)
SHARDGRAD_EXPORT_KERNEL(scale_columns,
                        (Band<const T> x, const T* factors, Index rows, Index columns, Band<T> out),
                        (x, factors, rows, columns, out), void)
SHARDGRAD_EXPORT_KERNEL(dot_columns, (Band<const T> a, Band<const T> b, Index rows, Index columns, T* out),
                        (a, b, rows, columns, out), void)
SHARDGRAD_EXPORT_KERNEL(all_finite, (const T* values, Index count), (values, count), bool)
SHARDGRAD_EXPORT_KERNEL(relu_gradient, (const T* upstream, const T* activation, Index count, T* out),
                        (upstream, activation, count, out), void)
SHARDGRAD_EXPORT_KERNEL(sum_rows, (const T* matrix, Index rows, Index columns, T* out),
                        (matrix, rows, columns, out), void)

}  // namespace shardgrad::detail
#endif
