#include "shardgrad/core/kernels/normalize.h"

#include <algorithm>
#include <limits>

#include "shardgrad/core/kernels/reduce_terms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/normalize.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {

// Rows are often shorter than a vector, so exp runs over as many at once as stay in cache.
template <class T>
HWY_FLATTEN void softmax_forward(SoftmaxRows<T> work) {
  constexpr T kRuledOut = -std::numeric_limits<T>::infinity();
  const Index width = work.width, rows_at_once = 2048 / std::max<Index>(width, 1) + 1;
  for (Index first = 0; first < work.rows; first += rows_at_once) {
    const Index rows = std::min(rows_at_once, work.rows - first), count = rows * width;
    const T* in = work.x + first * width;
    T* out = work.probabilities + first * width;
    T* shifts = work.shifts + first;
    T* totals = work.log_totals + first;
    if (work.mask != nullptr) {
      const T* mask = work.mask + first * width;
      for (Index i = 0; i < count; ++i) {
        const T value = in[i];
        out[i] = mask[i] != 0 ? value : kRuledOut;
      }
      in = out;
    }
    for (Index row = 0; row < rows; ++row) {
      const T largest = reduce_terms(
          width, kRuledOut, [=](Index j) HWY_ATTR { return in[row * width + j]; },
          [](T a, T b) HWY_ATTR { return b > a ? b : a; });
      const T shift = std::isinf(largest) ? 0 : largest;
      for_lanes<T>(width, [=](auto d, Index j) HWY_ATTR {
        hn::StoreU(hn::LoadU(d, in + row * width + j) - hn::Set(d, shift), d, out + row * width + j);
      });
      shifts[row] = shift;
    }
    for (Index i = 0; i < count; ++i) out[i] = plain::exp(out[i]);
    for (Index row = 0; row < rows; ++row)
      totals[row] = static_cast<T>(sum_terms(width, [=](Index j) HWY_ATTR { return out[row * width + j]; }));
    for (Index row = 0; row < rows; ++row, out += width) {
      const T factor = totals[row] == 0 ? 0 : 1 / totals[row];
      for_lanes<T>(width, [=](auto d, Index j) HWY_ATTR {
        hn::StoreU(hn::LoadU(d, out + j) * hn::Set(d, factor), d, out + j);
      });
    }
    for (Index row = 0; row < rows; ++row) totals[row] = plain::log(totals[row]);
  }
}

template <class T>
HWY_FLATTEN void softmax_backward(Index rows, Index width, const T* probabilities, const T* upstream,
                                  T* gradient) {
  for (Index at = 0; at < rows * width; at += width) {
    const T* y = probabilities + at;
    const T* up = upstream + at;
    const auto mean = static_cast<T>(sum_terms(width, [=](Index j) HWY_ATTR { return y[j] * up[j]; }));
    for_lanes<T>(width, [=](auto d, Index j) HWY_ATTR {
      hn::StoreU(hn::LoadU(d, y + j) * (hn::LoadU(d, up + j) - hn::Set(d, mean)), d, gradient + at + j);
    });
  }
}

template <class T>
HWY_FLATTEN void layer_norm_forward(NormRows<T> work, const T* shift, double epsilon, T* HWY_RESTRICT y) {
  const Index width = work.width;
  const double share = 1 / static_cast<double>(width);
  for (Index row = 0; row < work.rows; ++row, y += width) {
    const T* x = work.x + row * width;
    const auto mean = static_cast<T>(share * sum_terms(width, [=](Index j) HWY_ATTR { return x[j]; }));
    const double variance =
        share * sum_terms(width, [=](Index j) HWY_ATTR { return (x[j] - mean) * (x[j] - mean); });
    const T inverse = 1 / std::sqrt(static_cast<T>(variance + epsilon));
    for (Index j = 0; j < width; ++j) y[j] = (x[j] - mean) * inverse * work.scale[j] + shift[j];
    work.moments[2 * row] = mean;
    work.moments[2 * row + 1] = inverse;
  }
}

template <class T>
HWY_FLATTEN void layer_norm_backward(NormRows<T> work, const T* upstream, T* HWY_RESTRICT of_x,
                                     T* HWY_RESTRICT of_scale, T* HWY_RESTRICT of_shift) {
  const Index width = work.width;
  const double share = 1 / static_cast<double>(width);
  for (Index row = 0; row < work.rows; ++row, upstream += width, of_x += width) {
    const T* x = work.x + row * width;
    const T mean = work.moments[2 * row], inverse = work.moments[2 * row + 1];
    const auto normal = [=](Index j) HWY_ATTR { return (x[j] - mean) * inverse; };
    const auto of_normal = [=](Index j) HWY_ATTR { return upstream[j] * work.scale[j]; };
    const auto level = static_cast<T>(share * sum_terms(width, of_normal));
    const auto tilt =
        static_cast<T>(share * sum_terms(width, [=](Index j) HWY_ATTR { return of_normal(j) * normal(j); }));
    for (Index j = 0; j < width; ++j) {
      of_x[j] = (of_normal(j) - level - tilt * normal(j)) * inverse;
      of_scale[j] += upstream[j] * normal(j);
      of_shift[j] += upstream[j];
    }
  }
}

template <class T>
HWY_FLATTEN void l2_normalize_forward(UnitRows<T> work, T* HWY_RESTRICT y) {
  const Index width = work.width;
  for (Index row = 0; row < work.rows; ++row, y += width) {
    const T* x = work.x + row * width;
    work.squares[row] = static_cast<T>(sum_terms(width, [=](Index j) HWY_ATTR { return x[j] * x[j]; }));
    const T inverse = 1 / std::sqrt(plain::larger(work.squares[row], work.least_squares));
    for (Index j = 0; j < width; ++j) y[j] = x[j] * inverse;
  }
}

template <class T>
HWY_FLATTEN void l2_normalize_backward(UnitRows<T> work, const T* upstream, T* HWY_RESTRICT of_x) {
  const Index width = work.width;
  for (Index row = 0; row < work.rows; ++row, upstream += width, of_x += width) {
    const T* x = work.x + row * width;
    const T norm = std::sqrt(plain::larger(work.squares[row], work.least_squares)), inverse = 1 / norm;
    const auto of_inverse =
        static_cast<T>(sum_terms(width, [=](Index j) HWY_ATTR { return upstream[j] * x[j]; }));
    const T of_norm = -of_inverse / norm * inverse;
    const T pull = work.squares[row] < work.least_squares ? 0 : of_norm * inverse;
    for (Index j = 0; j < width; ++j) of_x[j] = upstream[j] * inverse + pull * x[j];
  }
}

SHARDGRAD_KERNEL_TYPES(softmax_forward)
SHARDGRAD_KERNEL_TYPES(softmax_backward)
SHARDGRAD_KERNEL_TYPES(layer_norm_forward)
SHARDGRAD_KERNEL_TYPES(layer_norm_backward)
SHARDGRAD_KERNEL_TYPES(l2_normalize_forward)
SHARDGRAD_KERNEL_TYPES(l2_normalize_backward)

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

SHARDGRAD_EXPORT_KERNEL(softmax_forward, (SoftmaxRows<T> work), (work), void)
SHARDGRAD_EXPORT_KERNEL(softmax_backward,
                        (Index rows, Index width, const T* probabilities, const T* upstream, T* gradient),
                        (rows, width, probabilities, upstream, gradient), void)
SHARDGRAD_EXPORT_KERNEL(layer_norm_forward, (NormRows<T> work, const T* shift, double epsilon, T* y),
                        (work, shift, epsilon, y), void)
SHARDGRAD_EXPORT_KERNEL(layer_norm_backward,
                        (NormRows<T> work, const T* upstream, T* of_x, T* of_scale, T* of_shift),
                        (work, upstream, of_x, of_scale, of_shift), void)
SHARDGRAD_EXPORT_KERNEL(l2_normalize_forward, (UnitRows<T> work, T* y), (work, y), void)
SHARDGRAD_EXPORT_KERNEL(l2_normalize_backward, (UnitRows<T> work, const T* upstream, T* of_x),
                        (work, upstream, of_x), void)

}  // namespace shardgrad::detail
#endif
