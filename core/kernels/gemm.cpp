#include "shardgrad/core/kernels/gemm.h"

#include <algorithm>

#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/core/base/spare_threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

// A tile's sums stay in registers: 24 of AVX-512's 32, or 12 of AVX2's 16.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr Index kPanelColumns = kTileVectors * kLanes;

struct Panel {
  const float* bias;  // then the packed rows of b
  Index first_column;
  Index columns;
};

template <bool kPaired, int kRows, int kVectors>
HWY_NOINLINE void tile(const Product<float>& p, const Panel& panel, Index first_row) {
  const Floats d;
  hn::Vec<Floats> sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = hn::Load(d, panel.bias + i % kVectors * kLanes);
  }
  const Index row_stride = p.a.row_stride, depth_stride = p.a.column_stride;
  const float* a = p.a.data + first_row * row_stride;
  const float* b = panel.bias + kVectors * kLanes;
#pragma GCC unroll 2
  for (Index k = p.depth; k > 0; --k, a += depth_stride, b += kVectors * kLanes) {
    hn::Vec<Floats> right[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) right[v] = hn::Load(d, b + v * kLanes);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const auto left = hn::Set(d, a[r * row_stride]);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[r][v] = add_product<kPaired>(left, right[v], sums[r][v]);
    }
  }
  const Index out_stride = p.columns;
  const Index last_lanes = panel.columns - (kVectors - 1) * kLanes;
  const bool relu = p.relu;
  float* out = p.out + first_row * out_stride + panel.first_column;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    const auto sum = activated(d, sums[i / kVectors][i % kVectors], relu);
    float* to = out + i / kVectors * out_stride + i % kVectors * kLanes;
    if (i % kVectors + 1 < kVectors || last_lanes == kLanes) {
      hn::StoreU(sum, d, to);
    } else {
      HWY_ALIGN float partial[kLanes];
      hn::Store(sum, d, partial);
      copy_floats(partial, last_lanes, to);
    }
  }
}

template <bool kPaired, int kVectors>
void multiply_panel(const Product<float>& p, const Panel& panel, Lookahead next) {
  if constexpr (kVectors > 1) {
    if (panel.columns <= (kVectors - 1) * kLanes)
      return multiply_panel<kPaired, kVectors - 1>(p, panel, next);
  }
  const Index runs_per_tile =
      std::max(p.depth, p.unpaired_depth) * kTileRows / std::max<Index>(p.rows, 1) + 1;
  Index row = 0;
  for (; row + kTileRows <= p.rows; row += kTileRows) {
    for (Index i = runs_per_tile; i > 0; --i) next.fetch_run();
    tile<kPaired, kTileRows, kVectors>(p, panel, row);
  }
  for (; row + 2 <= p.rows; row += 2) tile<kPaired, 2, kVectors>(p, panel, row);
  if (row < p.rows) tile<kPaired, 1, kVectors>(p, panel, row);
}

// One row uses each element of b once, so b is read in place and in order, and not packed.
void multiply_row(const Product<float>& p) {
  const Floats d;
  float* const out = p.out;
  const Index columns = p.columns;
  std::fill_n(out, columns, 0.0F);
  for (Index k = 0; k < p.depth; ++k) {
    const auto left = hn::Set(d, p.a.data[k * p.a.column_stride]);
    const float* right = p.b.from(k, 0).data;
    for (Index j = 0; j < columns; j += kLanes)
      hn::StoreU(add_product<false>(left, hn::LoadU(d, right + j), hn::LoadU(d, out + j)), d, out + j);
  }
}

}  // namespace

void multiply_float(const Product<float>& p, MappedBuffer& scratch) {
  const bool is_plain = p.bias == nullptr && !p.relu && !p.is_paired;
  if (p.rows == 1 && is_plain && p.b.column_stride == 1 && p.columns % kLanes == 0) return multiply_row(p);
  scratch.reserve((p.depth + 1) * kPanelColumns * sizeof(float));
  auto* packed = scratch.as<float>();
  for (Index first = 0; first < p.columns; first += kPanelColumns) {
    const Index columns = std::min(kPanelColumns, p.columns - first);
    const Index width = whole_vectors(columns);
    std::fill_n(packed, width, 0.0F);
    if (p.bias != nullptr) std::copy_n(p.bias + first, columns, packed);
    if (p.unpaired_depth > 0) {
      pair_rows(p.b.from(0, first), p.unpaired_depth, columns, packed + width, width);
    } else {
      pack(p.b.from(0, first), p.depth, columns, packed + width);
    }
    const Index end = first + columns;
    auto* multiply_with = multiply_panel<false, kTileVectors>;
    if (p.is_paired) multiply_with = multiply_panel < kLanes == 16, kTileVectors > ;
    multiply_with(p, {packed, first, columns},
                  Lookahead(p.b, 0, std::max(p.depth, p.unpaired_depth), end,
                            std::min(kPanelColumns, p.columns - end)));
  }
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

HWY_EXPORT(multiply_float);

void multiply(const Product<float>& product) { multiply(product, sparse_operand(product)); }

void multiply(const Product<float>& product, Sparse sparse) {
  // Each part packs all of b again, and has a thread to wake.
  constexpr Index kLeastRows = 48, kLeastTerms = Index{1} << 21;
  const auto multiply_part = [sparse](const Product<float>& p) {
    thread_local MappedBuffer scratch;
    sparse == Sparse::neither ? HWY_DYNAMIC_DISPATCH(multiply_float)(p, scratch) : multiply_sparse(p, sparse);
  };
  const Index rows = product.rows,
              parts = std::min<Index>({threads_of_body(), rows / kLeastRows,
                                       rows * product.depth * product.columns / kLeastTerms});
  if (parts < 2) return multiply_part(product);
  share_out(parts, [&](Index i) {
    const Index first = rows * i / parts;
    Product<float> part = product;
    part.rows = rows * (i + 1) / parts - first;
    part.a = product.a.from(first, 0);
    part.out += first * product.columns;
    multiply_part(part);
  });
}

}  // namespace shardgrad::detail
#endif
