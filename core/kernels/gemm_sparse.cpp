// Matrix products that skip the zeros of one operand, as ReLU leaves them in activations and gradients.

#include <algorithm>
#include <bit>

#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/core/kernels/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/gemm_sparse.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

// A panel of b, 64 rows of at most 96 columns, stays in the first-level cache while all rows of a pass over
// it.
constexpr Index kPanelRows = 64;
constexpr int kMostVectors = std::min<Index>(12, 96 / kLanes);

// The panel is stored as columns that are one vector wide, so that one shift finds a row in all of them. With
// a multiplication, Zen 1 takes a third longer. The spare row spreads a row's vectors over the cache's sets.
constexpr Index kVectorStride = (kPanelRows + 1) * kLanes;

void pack_by_vectors(Strided<float> b, Index depth, Index columns, float* panel) {
  for (Index first = 0; first < columns; first += kLanes, panel += kVectorStride)
    pack(b.from(0, first), depth, std::min(kLanes, columns - first), panel);
}

// 64 columns of a, with a bit for each that is not zero.
struct Strip {
  const float* values;  // [rows, 64]
  const std::uint64_t* nonzero;
  Index rows;
};

std::uint64_t nonzero_bits(const float* values) {
  const hn::RebindToUnsigned<Floats> d;  // as floats, some pairs would be denormal and so equal zero
  std::uint64_t zeros = 0;
#pragma GCC unroll 8
  for (Index i = 0; i < kPanelRows; i += kLanes) {
    std::uint64_t some = 0;
    hn::StoreMaskBits(d, hn::BitCast(d, hn::Load(Floats(), values + i)) == hn::Zero(d),
                      reinterpret_cast<std::uint8_t*>(&some));
    zeros |= some << i;
  }
  return ~zeros;
}

// Where a strip's sums start from, which may be one row for all, and where they go.
struct Sums {
  const float* from;
  Index from_stride;
  float* to;
  Index to_stride;
  bool finished;
  bool relu;
};

template <bool kPaired, int kVectors>
HWY_NOINLINE void accumulate(Strip a, const float* panel, Index width, Sums sums, Lookahead next) {
  if constexpr (kVectors > 1) {
    if (width < kVectors * kLanes) return accumulate<kPaired, kVectors - 1>(a, panel, width, sums, next);
  }
  const Floats d;
  for (Index row = 0; row < a.rows; ++row, a.values += kPanelRows) {
    const float* from = sums.from + row * sums.from_stride;
    float* to = sums.to + row * sums.to_stride;
    next.fetch_run();
    hn::Vec<Floats> sum[kVectors];
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) sum[v] = hn::Load(d, from + v * kLanes);
    for (std::uint64_t left = a.nonzero[row]; left != 0; left &= left - 1) {
      const std::size_t k = hwy::Num0BitsBelowLS1Bit_Nonzero64(left);
      const auto factor = hn::Set(d, a.values[k]);
      const float* b = panel + k * kLanes;
#pragma GCC unroll 12
      for (int v = 0; v < kVectors; ++v)
        sum[v] = add_product<kPaired>(factor, hn::Load(d, b + v * kVectorStride), sum[v]);
    }
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) {
      hn::StoreU(sums.finished ? activated(d, sum[v], sums.relu) : sum[v], d, to + v * kLanes);
    }
  }
}

void cut_into_strips(const Product<float>& p, float* values, std::uint64_t* nonzero) {
  for (Index first = 0; first < p.depth; first += kPanelRows, values += p.rows * kPanelRows) {
    const Index count = std::min(kPanelRows, p.depth - first);
    const float* from = p.a.data + first * p.a.column_stride;
    if (count < kPanelRows) std::fill_n(values, p.rows * kPanelRows, 0.0F);
    if (p.a.column_stride != 1) transpose(from, p.a.column_stride, count, p.rows, values, kPanelRows);
    for (Index row = 0; row < p.rows; ++row) {
      if (p.a.column_stride == 1) copy_floats(from + row * p.a.row_stride, count, values + row * kPanelRows);
      *nonzero++ = nonzero_bits(values + row * kPanelRows);
    }
  }
}

}  // namespace

void multiply_sparse_float(const Product<float>& p, bool transposed, MappedBuffer& scratch) {
  constexpr Index kMostColumns = kMostVectors * kLanes;
  const Index strips = (p.depth + kPanelRows - 1) / kPanelRows;
  scratch.reserve(
      (strips * p.rows * (kPanelRows + 2) + (1 + p.rows) * kMostColumns + kMostVectors * kVectorStride + 2) *
      sizeof(float));
  auto* values = scratch.as<float>();
  float* bias = values + strips * p.rows * kPanelRows;
  float* panel = bias + kMostColumns;
  float* sums = panel + kMostVectors * kVectorStride;
  auto* nonzero = reinterpret_cast<std::uint64_t*>(sums + p.rows * kMostColumns);
  cut_into_strips(p, values, nonzero);

  // Panels of about equal width, since a narrow one has too few sums to hide the latency of each.
  for (Index first = 0, panels = (p.columns + kMostColumns - 1) / kMostColumns; panels > 0; --panels) {
    const Index width = whole_vectors((p.columns - first + panels - 1) / panels);
    const Index columns = std::min(width, p.columns - first);
    std::fill_n(bias, width, 0.0F);
    if (p.bias != nullptr) std::copy_n(p.bias + first, columns, bias);
    const bool stores_directly = !transposed && columns == width;
    for (Index s = 0; s < strips; ++s) {
      pack_by_vectors(p.b.from(s * kPanelRows, first), std::min(kPanelRows, p.depth - s * kPanelRows),
                      columns, panel);
      Sums places{s == 0 ? bias : sums, s == 0 ? 0 : width, sums, width, s + 1 == strips, p.relu};
      if (places.finished && stores_directly) places.to = p.out + first, places.to_stride = p.columns;
      const Index next_row = places.finished ? 0 : (s + 1) * kPanelRows;
      const Index next_column = places.finished ? first + columns : first;
      const Lookahead next(p.b, next_row, std::min(kPanelRows, p.depth - next_row), next_column,
                           std::min(width, p.columns - next_column));

      auto* add_strip = accumulate<false, kMostVectors>;
      constexpr bool kHasPairedProduct = kLanes == 16;
      if (p.is_paired) add_strip = accumulate<kHasPairedProduct, kMostVectors>;
      add_strip({values + s * p.rows * kPanelRows, nonzero + s * p.rows, p.rows}, panel, width, places, next);
    }
    if (transposed) transpose(sums, width, p.rows, columns, p.out + first * p.rows, p.rows);
    for (Index row = 0; row < p.rows && !transposed && !stores_directly; ++row) {
      copy_floats(sums + row * width, columns, p.out + row * p.columns + first);
    }
    first += columns;
  }
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {
namespace {

HWY_EXPORT(multiply_sparse_float);

// Above this share of nonzeros, or on small matrices, the dense tiles are faster.
constexpr double kMostDensity = 0.7;
constexpr Index kLeastExtent = 32;

// The share of nonzeros among 256 scattered elements.
double density(Strided<float> matrix, Index rows, Index columns) {
  constexpr int kSamples = 256;
  std::uint32_t row = 0, column = 0, nonzeros = 0;
  for (int i = 0; i < kSamples; ++i, row += 0xC13FA9A9, column += 0x91E10DA5) {
    nonzeros += std::bit_cast<std::uint32_t>(*matrix.from(row * rows >> 32, column * columns >> 32).data) != 0
                    ? 1
                    : 0;
  }
  return static_cast<double>(nonzeros) / kSamples;
}

}  // namespace

Sparse sparse_operand(const Product<float>& p) {
  if (std::min({p.rows, p.depth, p.columns}) < kLeastExtent) return Sparse::neither;
  // A pair can be skipped only if both are zero.
  const auto of_terms = [&](double share) { return p.is_paired ? share * (2 - share) : share; };
  const double of_a = of_terms(density(p.a, p.rows, p.depth));
  // Skipping the zeros of b means computing the transposed product, and turning that around.
  const double of_b = p.bias == nullptr ? of_terms(density(p.b, p.depth, p.columns)) + 0.05 : 1;
  if (std::min(of_a, of_b) > kMostDensity) return Sparse::neither;
  return of_b < of_a ? Sparse::b : Sparse::a;
}

void multiply_sparse(const Product<float>& p, Sparse operand) {
  thread_local MappedBuffer scratch;
  const Product<float> turned{p.columns, p.depth, p.rows, p.b.transposed(), p.a.transposed(),
                              p.out,     nullptr, p.relu, p.is_paired};
  HWY_DYNAMIC_DISPATCH(multiply_sparse_float)(operand == Sparse::b ? turned : p, operand == Sparse::b,
                                              scratch);
}

}  // namespace shardgrad::detail
#endif
