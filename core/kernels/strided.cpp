#include "shardgrad/core/kernels/strided.h"

#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/core/kernels/plain_math.h"
#include "shardgrad/core/kernels/runs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/strided.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

template <class T, class Body>
HWY_INLINE void with_formula(Binary function, const Body& body) {
  constexpr T kYes = 1, kNo = 0;
  switch (function) {
    case Binary::add:
      return body([](T a, T b) HWY_ATTR { return a + b; });
    case Binary::subtract:
      return body([](T a, T b) HWY_ATTR { return a - b; });
    case Binary::multiply:
      return body([](T a, T b) HWY_ATTR { return a * b; });
    case Binary::divide:
      return body([](T a, T b) HWY_ATTR { return divide(a, b); });
    case Binary::less:
      return body([](T a, T b) HWY_ATTR { return a < b ? kYes : kNo; });
    case Binary::less_equal:
      return body([](T a, T b) HWY_ATTR { return a <= b ? kYes : kNo; });
    case Binary::equal:
      return body([](T a, T b) HWY_ATTR { return a == b ? kYes : kNo; });
    case Binary::not_equal:
      return body([](T a, T b) HWY_ATTR { return a != b ? kYes : kNo; });
    case Binary::larger:
      return body([](T a, T b) HWY_ATTR { return plain::larger(a, b); });
    case Binary::smaller:
      return body([](T a, T b) HWY_ATTR { return plain::smaller(a, b); });
    case Binary::kept_if:
      return body([](T a, T b) HWY_ATTR { return b != 0 ? a : 0; });
    case Binary::kept_unless:
      return body([](T a, T b) HWY_ATTR { return b == 0 ? a : 0; });
    case Binary::leaky:
      return body([](T a, T b) HWY_ATTR { return a * (a > 0 ? 1 : b); });
    case Binary::leaky_slope:
      return body([](T a, T b) HWY_ATTR { return a > 0 ? 1 : b; });
  }
}

// Along a run of a broadcast, an operand either moves by one or stands still.
template <class T, class Formula>
HWY_NOINLINE void combine_runs(Formula formula, Runs runs, const T* left, const T* right, Index count,
                               T* HWY_RESTRICT out) {
  const Index length = runs.length();
  for (const T* end = out + count; out < end; out += length, runs.next()) {
    const T* a = left + runs.start().a;
    const T* b = right + runs.start().b;
    if (runs.step().b == 0) {
      for (Index i = 0; i < length; ++i) out[i] = formula(a[i], *b);
    } else if (runs.step().a == 0) {
      for (Index i = 0; i < length; ++i) out[i] = formula(*a, b[i]);
    } else {
      for (Index i = 0; i < length; ++i) out[i] = formula(a[i], b[i]);
    }
  }
}

template <class T>
HWY_NOINLINE void copy_runs(Runs runs, const T* source, Index count, T* out) {
  const Index length = runs.length(), step = runs.step().a;
  for (const T* end = out + count; out < end; out += length, runs.next()) {
    const T* from = source + runs.start().a;
    if (step == 0) {
      for_lanes<T>(length, [=, value = *from](auto d, Index i)
                               HWY_ATTR { hn::StoreU(hn::Set(d, value), d, out + i); });
    } else if (step == 1) {
      for_lanes<T>(length, [=](auto d, Index i) HWY_ATTR { hn::StoreU(hn::LoadU(d, from + i), d, out + i); });
    } else {
      for (Index i = 0; i < length; ++i) out[i] = from[i * step];
    }
  }
}

}  // namespace

template <class T>
void combine_into(Binary function, const Tensor& a, const Tensor& b, Tensor& out) {
  const Runs runs(out.shape(), broadcast_strides(a.shape(), out.shape()),
                  broadcast_strides(b.shape(), out.shape()));
  with_formula<T>(function, [&](auto formula) HWY_ATTR {
    combine_runs(formula, runs, a.data<T>(), b.data<T>(), out.size(), out.data<T>());
  });
}

void combine_floats(Binary function, const Tensor& a, const Tensor& b, Tensor& out) {
  combine_into<float>(function, a, b, out);
}

void copy_into(const Tensor& x, const Strides& strides, Tensor& out) {
  with_type(out.dtype(), [&]<class T>() HWY_ATTR {
    copy_runs(Runs(out.shape(), strides), x.data<T>(), out.size(), out.data<T>());
  });
}

void transpose_matrices(const Tensor& x, Tensor& out) {
  const Index rows = x.shape()[-2], columns = x.shape()[-1];
  for (Index at = 0; at < x.size(); at += rows * columns)
    transpose(x.data<float>() + at, columns, rows, columns, out.data<float>() + at, rows);
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

HWY_EXPORT(combine_floats);
HWY_EXPORT(copy_into);
HWY_EXPORT(transpose_matrices);

Tensor combined(Binary function, const Tensor& a, const Tensor& b, const Shape& shape) {
  Tensor result = Tensor::empty(shape, a.dtype());
  // Training uses float32, so the other types are not worth compiling for each instruction set.
  with_type(a.dtype(), [&]<class T>() {
    if constexpr (std::is_same_v<T, float>) {
      HWY_DYNAMIC_DISPATCH(combine_floats)(function, a, b, result);
    } else {
      HWY_STATIC_DISPATCH(combine_into)<T>(function, a, b, result);
    }
  });
  return result;
}

Tensor repeated_to(const Tensor& x, const Shape& shape) {
  if (x.size() == shape.size()) return x.reshaped(shape);
  Tensor result = Tensor::empty(shape, x.dtype());
  HWY_DYNAMIC_DISPATCH(copy_into)(x, broadcast_strides(x.shape(), shape), result);
  return result;
}

Tensor permuted(const Tensor& x, const std::vector<int>& order) {
  const int rank = x.shape().rank();
  Shape shape = x.shape();
  Strides strides{};
  for (int axis = 0; axis < rank; ++axis) {
    shape = shape.with(axis, x.shape()[order[axis]]);
    strides[axis] = x.shape().from(order[axis] + 1).size();
  }
  Tensor result = Tensor::empty(shape, x.dtype());
  const bool swaps_last_two = rank >= 2 && order[rank - 2] == rank - 1 && order[rank - 1] == rank - 2 &&
                              std::is_sorted(order.begin(), order.end() - 2);
  if (swaps_last_two && x.dtype() == DType::float32) {
    HWY_DYNAMIC_DISPATCH(transpose_matrices)(x, result);
  } else {
    HWY_DYNAMIC_DISPATCH(copy_into)(x, strides, result);
  }
  return result;
}

}  // namespace shardgrad::detail
#endif
