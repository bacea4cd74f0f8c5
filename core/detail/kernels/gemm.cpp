#include "shardgrad/core/detail/kernels/gemm.h"

#include <algorithm>
#include <cstring>

#include "shardgrad/core/detail/mapped_buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/detail/kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/detail/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
constexpr Index kLanes = hn::MaxLanes(Tag());
// A tile's sums stay in registers: 24 of AVX-512's 32, or 12 of AVX2's 16.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr Index kPanelColumns = kTileVectors * kLanes;

void transpose_4x4(const float* from, Index from_stride, float* to, Index to_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (Index i = 0; i < 16; ++i) to[i / 4 * to_stride + i % 4] = from[i % 4 * from_stride + i / 4];
#else
  const hn::FixedTag<float, 4> d;
  const auto r0 = hn::LoadU(d, from), r1 = hn::LoadU(d, from + from_stride);
  const auto r2 = hn::LoadU(d, from + 2 * from_stride), r3 = hn::LoadU(d, from + 3 * from_stride);
  const auto low02 = hn::InterleaveLower(d, r0, r2), low13 = hn::InterleaveLower(d, r1, r3);
  const auto high02 = hn::InterleaveUpper(d, r0, r2), high13 = hn::InterleaveUpper(d, r1, r3);
  hn::StoreU(hn::InterleaveLower(d, low02, low13), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, high02, high13), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, to + 3 * to_stride);
#endif
}

// Copies `columns` columns of `b` into `depth` aligned rows of `width` values, padded with zeros.
void pack(Strided<float> b, Index depth, Index columns, Index width, float* panel) {
  if (columns < width) {
    for (Index k = 0; k < depth; ++k) hn::Store(hn::Zero(Tag()), Tag(), panel + (k + 1) * width - kLanes);
  }
  if (b.column_stride == 1) {
    for (Index k = 0; k < depth; ++k) {
      for_lanes<float>(columns, [&](auto d, Index j) HWY_ATTR {
        hn::StoreU(hn::LoadU(d, b.data + k * b.row_stride + j), d, panel + k * width + j);
      });
    }
    return;
  }
  const Index square_depth = b.row_stride == 1 ? depth / 4 * 4 : 0;
  const Index square_columns = columns / 4 * 4;
  for (Index j = 0; j < square_columns; j += 4) {
    for (Index k = 0; k < square_depth; k += 4) {
      transpose_4x4(b.data + j * b.column_stride + k, b.column_stride, panel + k * width + j, width);
    }
  }
  for (Index j = 0; j < columns; ++j) {
    for (Index k = j < square_columns ? square_depth : 0; k < depth; ++k) {
      panel[k * width + j] = b.data[k * b.row_stride + j * b.column_stride];
    }
  }
}

struct Panel {
  const float* bias;  // then the packed rows of b
  Index first_column;
  Index columns;
};

template <int kRows, int kVectors>
HWY_NOINLINE void tile(const Product<float>& p, const Panel& panel, Index first_row) {
  const Tag d;
  hn::Vec<Tag> sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = hn::Load(d, panel.bias + i % kVectors * kLanes);
  }
  const Index row_stride = p.a.row_stride, depth_stride = p.a.column_stride;
  const float* a = p.a.data + first_row * row_stride;
  const float* b = panel.bias + kVectors * kLanes;
#pragma GCC unroll 2
  for (Index k = p.depth; k > 0; --k, a += depth_stride, b += kVectors * kLanes) {
    hn::Vec<Tag> right[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) right[v] = hn::Load(d, b + v * kLanes);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const auto left = hn::Set(d, a[r * row_stride]);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(left, right[v], sums[r][v]);
    }
  }
  const Index out_stride = p.columns;
  const Index last_lanes = panel.columns - (kVectors - 1) * kLanes;
  const bool relu = p.relu;
  float* out = p.out + first_row * out_stride + panel.first_column;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    auto sum = sums[i / kVectors][i % kVectors];
    // Not Max, which would turn NaN into zero and hide it.
    if (relu) sum = hn::IfThenZeroElse(sum < hn::Zero(d), sum);
    float* to = out + i / kVectors * out_stride + i % kVectors * kLanes;
    if (i % kVectors + 1 < kVectors || last_lanes == kLanes) {
      hn::StoreU(sum, d, to);
    } else {
      HWY_ALIGN float partial[kLanes];
      hn::Store(sum, d, partial);
      for_lanes<float>(last_lanes,
                       [&](auto e, Index j) HWY_ATTR { hn::StoreU(hn::LoadU(e, partial + j), e, to + j); });
    }
  }
}

template <int kVectors>
void multiply_panel(const Product<float>& p, const Panel& panel) {
  if constexpr (kVectors > 1) {
    if (panel.columns <= (kVectors - 1) * kLanes) return multiply_panel<kVectors - 1>(p, panel);
  }
  Index row = 0;
  for (; row + kTileRows <= p.rows; row += kTileRows) tile<kTileRows, kVectors>(p, panel, row);
  for (; row + 2 <= p.rows; row += 2) tile<2, kVectors>(p, panel, row);
  if (row < p.rows) tile<1, kVectors>(p, panel, row);
}

}  // namespace

void multiply_float(const Product<float>& p, MappedBuffer& scratch) {
  scratch.reserve((p.depth + 1) * kPanelColumns * sizeof(float));
  auto* packed = scratch.as<float>();
  for (Index first = 0; first < p.columns; first += kPanelColumns) {
    const Index columns = std::min(kPanelColumns, p.columns - first);
    const Index width = (columns + kLanes - 1) / kLanes * kLanes;
    std::fill_n(packed, width, 0.0F);
    if (p.bias != nullptr) std::copy_n(p.bias + first, columns, packed);
    pack({p.b.data + first * p.b.column_stride, p.b.row_stride, p.b.column_stride}, p.depth, columns, width,
         packed + width);
    multiply_panel<kTileVectors>(p, {packed, first, columns});
  }
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

HWY_EXPORT(multiply_float);

void multiply(const Product<float>& product) {
  thread_local MappedBuffer scratch;
  HWY_DYNAMIC_DISPATCH(multiply_float)(product, scratch);
}

}  // namespace shardgrad::detail
#endif
