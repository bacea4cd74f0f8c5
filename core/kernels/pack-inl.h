// Copying matrices into the layouts that the product kernels read. Compiled once for each instruction set.

#if defined(SHARDGRAD_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDGRAD_PACK_INL_H
#undef SHARDGRAD_PACK_INL_H
#else
#define SHARDGRAD_PACK_INL_H
#endif

#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {

using Floats = hn::ScalableTag<float>;
constexpr Index kLanes = hn::MaxLanes(Floats());

constexpr Index whole_vectors(Index count) { return (count + kLanes - 1) / kLanes * kLanes; }

/// to[j * to_stride + i] = from[i * from_stride + j]
template <class T>
void transpose(const T* from, Index from_stride, Index rows, Index columns, T* to, Index to_stride) {
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) to[j * to_stride + i] = from[i * from_stride + j];
  }
}

inline void transpose(const float* from, Index from_stride, Index rows, Index columns, float* to,
                      Index to_stride) {
  Index tiled_rows = 0, tiled_columns = 0;
#if HWY_MAX_BYTES >= 32 && HWY_ARCH_X86
  // Tiles of 8 rows by 4 columns: the halves of a vector hold rows that are four apart.
  const hn::FixedTag<float, 8> d;
  const hn::Half<decltype(d)> half;
  tiled_rows = rows / 8 * 8;
  tiled_columns = columns / 4 * 4;
  for (Index strip = 0; strip < tiled_columns; strip += 16) {
    for (Index i = 0; i < tiled_rows; i += 8) {
      for (Index j = strip; j < std::min(strip + 16, tiled_columns); j += 4) {
        const auto pair = [&](Index row) HWY_ATTR {
          const float* first = from + (i + row) * from_stride + j;
          return hn::Combine(d, hn::LoadU(half, first + 4 * from_stride), hn::LoadU(half, first));
        };
        const auto r0 = pair(0), r1 = pair(1), r2 = pair(2), r3 = pair(3);
        const auto low02 = hn::InterleaveLower(d, r0, r2), low13 = hn::InterleaveLower(d, r1, r3);
        const auto high02 = hn::InterleaveUpper(d, r0, r2), high13 = hn::InterleaveUpper(d, r1, r3);
        float* out = to + j * to_stride + i;
        hn::StoreU(hn::InterleaveLower(d, low02, low13), d, out);
        hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, out + to_stride);
        hn::StoreU(hn::InterleaveLower(d, high02, high13), d, out + 2 * to_stride);
        hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, out + 3 * to_stride);
      }
    }
  }
#endif
  if (tiled_columns < columns)
    transpose<float>(from + tiled_columns, from_stride, tiled_rows, columns - tiled_columns,
                     to + tiled_columns * to_stride, to_stride);
  if (tiled_rows < rows)
    transpose<float>(from + tiled_rows * from_stride, from_stride, rows - tiled_rows, columns,
                     to + tiled_rows, to_stride);
}

HWY_INLINE void copy_floats(const float* from, Index count, float* to) {
  for_lanes<float>(count, [=](auto d, Index j) HWY_ATTR { hn::StoreU(hn::LoadU(d, from + j), d, to + j); });
}

/// Copies [depth, columns] of `b` into aligned rows of whole vectors, padded with zeros.
inline void pack(Strided<float> b, Index depth, Index columns, float* panel) {
  const Index width = whole_vectors(columns);
  for (Index k = 1; k <= depth && columns < width; ++k) {
    hn::Store(hn::Zero(Floats()), Floats(), panel + k * width - kLanes);
  }
  if (b.column_stride != 1) return transpose(b.data, b.column_stride, columns, depth, panel, width);
  for (Index k = 0; k < depth; ++k) copy_floats(b.data + k * b.row_stride, columns, panel + k * width);
}

/// Prefetches the piece of a matrix that will be packed next, a little at a time while a kernel computes.
class Lookahead {
 public:
  Lookahead(Strided<float> b, Index first_row, Index rows, Index first_column, Index columns) {
    if (rows <= 0 || columns <= 0) return;
    const bool by_rows = b.column_stride == 1;
    run_ = b.from(first_row, first_column).data;
    runs_ = by_rows ? rows : columns;
    length_ = by_rows ? columns : rows;
    stride_ = by_rows ? b.row_stride : b.column_stride;
  }

  HWY_INLINE void fetch_run() {
    if (runs_ == 0) return;
    --runs_;
    const float* run = run_ + runs_ * stride_;
    for (Index i = 0; i < length_; i += 16) __builtin_prefetch(run + i, 0, 2);
    __builtin_prefetch(run + length_ - 1, 0, 2);
  }

 private:
  const float* run_ = nullptr;
  Index runs_ = 0, length_ = 0, stride_ = 0;
};

/// Only AVX-512 can multiply pairs, and no other target is given any.
template <bool kPaired>
HWY_INLINE hn::Vec<Floats> add_product(hn::Vec<Floats> a, hn::Vec<Floats> b, hn::Vec<Floats> sum) {
#if HWY_ARCH_X86 && HWY_MAX_BYTES == 64
  if constexpr (kPaired) {
    // Highway has no such op, and an intrinsic could not be inlined into this target.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "vm"(b.raw));
    return sum;
  }
#endif
  return hn::MulAdd(a, b, sum);
}

/// A finished sum as it is stored.
template <class D>
HWY_INLINE hn::Vec<D> activated(D d, hn::Vec<D> sum, bool relu) {
  // Adding zero turns -0 into 0, the one trace that skipping zero terms would leave.
  // ReLU is not Max, which would turn NaN into zero and hide it.
  return relu ? hn::IfThenZeroElse(sum <= hn::Zero(d), sum) : sum + hn::Zero(d);
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
