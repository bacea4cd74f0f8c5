#include "shardgrad/core/kernels/unary.h"

#include "shardgrad/core/kernels/plain_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/unary.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

// Calls body(value, slope), where value(x) is y and slope(x, y) its derivative.
template <class T, class Body>
HWY_INLINE void with_formulas(Unary function, const Body& body) {
  switch (function) {
    case Unary::exp:
      return body([](T x) HWY_ATTR { return plain::exp(x); }, [](T, T y) HWY_ATTR { return y; });
    case Unary::log:
      return body([](T x) HWY_ATTR { return plain::log(x); }, [](T x, T) HWY_ATTR { return 1 / x; });
    case Unary::sqrt:
      return body([](T x) HWY_ATTR { return std::sqrt(x); }, [](T, T y) HWY_ATTR { return 1 / (2 * y); });
    case Unary::square:
      return body([](T x) HWY_ATTR { return x * x; }, [](T x, T) HWY_ATTR { return 2 * x; });
    case Unary::abs:
      return body([](T x) HWY_ATTR { return std::abs(x); },
                  [](T x, T) HWY_ATTR { return x == 0 ? 0 : std::copysign(T{1}, x); });
    case Unary::relu:
      return body([](T x) HWY_ATTR { return x < 0 ? 0 : x; },
                  [](T, T y) HWY_ATTR { return y > 0 ? T{1} : 0; });
    case Unary::sigmoid:
      return body([](T x) HWY_ATTR { return plain::sigmoid(x); },
                  [](T, T y) HWY_ATTR { return y * (1 - y); });
    case Unary::tanh:
      return body([](T x) HWY_ATTR { return plain::tanh(x); }, [](T, T y) HWY_ATTR { return 1 - y * y; });
    case Unary::softplus:
      return body([](T x) HWY_ATTR { return (x < 0 ? 0 : x) + plain::log1p(plain::exp(-std::abs(x))); },
                  [](T x, T) HWY_ATTR { return plain::sigmoid(x); });
    case Unary::silu:
      return body([](T x) HWY_ATTR { return x * plain::sigmoid(x); },
                  [](T x, T y) HWY_ATTR { return y + (std::abs(x) < T(1e-20) ? T(0.5) : y / x) * (1 - y); });
    case Unary::gelu:
      constexpr T kPeak = std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>;
      return body([](T x) HWY_ATTR { return x * plain::normal_share(x); },
                  [](T x, T)
                      HWY_ATTR { return plain::normal_share(x) + x * kPeak * plain::exp(-x * x / 2); });
  }
}

}  // namespace

template <class T>
HWY_FLATTEN void map_values(Unary function, const T* x, Index count, T* y) {
  with_formulas<T>(function, [=](auto value, auto /*slope*/) HWY_ATTR {
    for (Index i = 0; i < count; ++i) y[i] = value(x[i]);
  });
}

template <class T>
HWY_FLATTEN void map_slopes(Unary function, const T* x, const T* y, const T* upstream, Index count, T* out) {
  with_formulas<T>(function, [=](auto /*value*/, auto slope) HWY_ATTR {
    for (Index i = 0; i < count; ++i) out[i] = upstream[i] * slope(x[i], y[i]);
  });
}

SHARDGRAD_KERNEL_TYPES(map_values)
SHARDGRAD_KERNEL_TYPES(map_slopes)

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

SHARDGRAD_EXPORT_KERNEL(map_values, (Unary function, const T* x, Index count, T* y), (function, x, count, y),
                        void)
SHARDGRAD_EXPORT_KERNEL(map_slopes,
                        (Unary function, const T* x, const T* y, const T* upstream, Index count, T* out),
                        (function, x, y, upstream, count, out), void)

Tensor mapped(Unary function, const Tensor& x) {
  Tensor y = Tensor::empty(x.shape(), x.dtype());
  with_floating("", x.dtype(), [&]<class T>() { map_values(function, x.data<T>(), x.size(), y.data<T>()); });
  return y;
}

Tensor mapped_gradient(Unary function, const Tensor& x, const Tensor& y, const Tensor& upstream) {
  Tensor gradient = Tensor::empty(x.shape(), x.dtype());
  with_floating("", x.dtype(), [&]<class T>() {
    map_slopes(function, x.data<T>(), y.data<T>(), upstream.data<T>(), x.size(), gradient.data<T>());
  });
  return gradient;
}

}  // namespace shardgrad::detail
#endif
