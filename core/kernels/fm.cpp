#include "shardgrad/core/kernels/fm.h"

#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/fm.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {

template <class T>
void fm_forward(FmShape shape, const T* x, T* sums, T* out) {
  std::vector<T> pairs(shape.dim);
  for (Index e = 0; e < shape.examples; ++e, x += shape.fields * shape.dim, sums += shape.dim) {
    for_lanes<T>(shape.dim, [&](auto d, Index j) HWY_ATTR {
      // Each field times the sum of those before it: unlike (Σx)² - Σx², nothing cancels.
      auto sum = hn::Zero(d), products = hn::Zero(d);
      for (Index f = 0; f < shape.fields; ++f) {
        const auto value = hn::LoadU(d, x + f * shape.dim + j);
        products = hn::MulAdd(value, sum, products);
        sum = sum + value;
      }
      hn::StoreU(sum, d, sums + j);
      hn::StoreU(products, d, pairs.data() + j);
    });
    // In column order, because SumOfLanes depends on the vector width.
    T total = 0;
    for (const T pair : pairs) total += pair;
    out[e] = total;
  }
}

template <class T>
void fm_backward(FmShape shape, const T* x, const T* sums, const T* upstream, T* gradient) {
  const Index fields = shape.fields, dim = shape.dim;
  for (Index e = 0; e < shape.examples; ++e, x += fields * dim, gradient += fields * dim, sums += dim) {
    for_lanes<T>(dim, [=](auto d, Index j) HWY_ATTR {
      const auto scale = hn::Set(d, upstream[e]), sum = hn::LoadU(d, sums + j);
      for (Index f = 0; f < fields; ++f) {
        hn::StoreU(scale * (sum - hn::LoadU(d, x + f * dim + j)), d, gradient + f * dim + j);
      }
    });
  }
}

SHARDGRAD_KERNEL_TYPES(fm_forward)
SHARDGRAD_KERNEL_TYPES(fm_backward)

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

SHARDGRAD_EXPORT_KERNEL(fm_forward, (FmShape shape, const T* x, T* sums, T* out), (shape, x, sums, out), void)
SHARDGRAD_EXPORT_KERNEL(fm_backward,
                        (FmShape shape, const T* x, const T* sums, const T* upstream, T* gradient),
                        (shape, x, sums, upstream, gradient), void)

}  // namespace shardgrad::detail
#endif
