#include "shardgrad/core/kernels/weighted_rows.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/weighted_rows.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

// The sums of so many vectors of one row stay in registers.
template <int kVectors, class T, class D>
HWY_INLINE void sum_columns(D d, const WeightedRows<T>& work, Index row, Index column) {
  constexpr Index kAhead = 24, kLanes = hn::MaxLanes(D()), kLine = 64 / sizeof(T);
  const Index last = std::ssize(work.rows) - 1;
  hn::Vec<D> sums[kVectors];
  for (auto& sum : sums) sum = hn::Zero(d);
  for (Index e = work.splits[row]; e < work.splits[row + 1]; ++e) {
    const T* ahead = work.table + work.rows[std::min(e + kAhead, last)] * work.width + column;
    for (Index i = 0; i < kVectors * kLanes; i += kLine) __builtin_prefetch(ahead + i);
    const T* from = work.table + work.rows[e] * work.width + column;
    const auto weight = hn::Set(d, work.weights[e]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[v] += weight * hn::LoadU(d, from + v * kLanes);
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v)
    hn::StoreU(sums[v], d, work.out + row * work.width + column + v * kLanes);
}

}  // namespace

template <class T>
void sum_weighted_rows(WeightedRows<T> work) {
  const hn::ScalableTag<T> wide;
  constexpr Index kPanel = 4 * hn::MaxLanes(wide);
  const Index whole = work.width / kPanel * kPanel;
  for (Index row = 0; row + 1 < std::ssize(work.splits); ++row) {
    for (Index column = 0; column < whole; column += kPanel) sum_columns<4>(wide, work, row, column);
    for_lanes<T>(work.width - whole,
                 [&](auto d, Index i) HWY_ATTR { sum_columns<1>(d, work, row, whole + i); });
  }
}
SHARDGRAD_KERNEL_TYPES(sum_weighted_rows)

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

SHARDGRAD_EXPORT_KERNEL(sum_weighted_rows, (WeightedRows<T> work), (work), void)

}  // namespace shardgrad::detail
#endif
