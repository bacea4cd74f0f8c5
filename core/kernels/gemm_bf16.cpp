// Matrix products of bfloat16 operands. Both ways rewrite the operands for the float32 kernels.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "shardgrad/core/base/denormals.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/core/kernels/target.h"

namespace shardgrad::detail {
namespace {

// An operand as [extent, depth]: `a`, or `b` turned around.
struct Operand {
  Strided<float> values;
  Index extent, depth;

  bool runs_in_depth() const { return values.column_stride == 1 && (values.row_stride != 1 || extent == 1); }
};

thread_local MappedBuffer left_memory, right_memory;

float rounded(float value) { return from_bf16(to_bf16(value)); }

// Rounds, and swaps each two neighbours in depth. A product of two such numbers is exact in float32.
Strided<float> rounded_and_swapped(const Operand& x, MappedBuffer& memory) {
  memory.reserve_anew(x.extent * x.depth * sizeof(float));
  auto* out = memory.as<float>();
  if (x.runs_in_depth()) {
    for (Index i = 0; i < x.extent; ++i) {
      const float* from = x.values.from(i, 0).data;
      float* to = out + i * x.depth;
      std::transform(from, from + x.depth, to, rounded);
      for (Index k = 0; k + 1 < x.depth; k += 2) std::swap(to[k], to[k + 1]);
    }
    return {out, x.depth, 1};
  }
  for (Index k = 0; k < x.depth; ++k) {
    const float* from = x.values.from(0, std::min(k ^ 1, x.depth - 1)).data;
    std::transform(from, from + x.extent, out + k * x.extent, rounded);
  }
  return {out, 1, x.extent};
}

void multiply_emulated(Product<float> p) {
  const FlushDenormals as_the_instruction_does;
  p.a = rounded_and_swapped({p.a, p.rows, p.depth}, left_memory);
  p.b = rounded_and_swapped({p.b.transposed(), p.columns, p.depth}, right_memory).transposed();
  multiply(p);
}

#if defined(__x86_64__)

// NOLINTBEGIN(portability-simd-intrinsics)
// Along the same axis as they lie in, with runs that are `stride` apart. It writes whole vectors.
[[gnu::target("avx512f,avx512bw,avx512bf16")]] void write_pairs(const Operand& x, bool in_depth, float* out,
                                                                Index stride) {
  const auto first = [](Index count) {
    return static_cast<__mmask16>((1U << std::clamp<Index>(count, 0, 16)) - 1);
  };
  if (in_depth) {
    for (Index i = 0; i < x.extent; ++i) {
      const float* from = x.values.from(i, 0).data;
      for (Index k = 0; k < x.depth; k += 32) {
        const bool is_whole = k + 32 <= x.depth;
        const __m512 low =
            is_whole ? _mm512_loadu_ps(from + k) : _mm512_maskz_loadu_ps(first(x.depth - k), from + k);
        const __m512 high = is_whole ? _mm512_loadu_ps(from + k + 16)
                                     : _mm512_maskz_loadu_ps(first(x.depth - k - 16), from + k + 16);
        _mm512_storeu_si512(out + i * stride + k / 2,
                            reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low)));
      }
    }
    return;
  }
  alignas(64) static constexpr std::array<std::uint16_t, 32> kInTurn = {
      0, 16, 1, 17, 2,  18, 3,  19, 4,  20, 5,  21, 6,  22, 7,  23,
      8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
  const __m512i in_turn = _mm512_load_si512(kInTurn.data());
  for (Index k = 0; k < x.depth; k += 2) {
    const float* even = x.values.from(0, k).data;
    const float* odd = even + x.values.column_stride;
    for (Index i = 0; i < x.extent; i += 16) {
      const __mmask16 inside = i + 16 <= x.extent ? 0xFFFF : first(x.extent - i);
      const __m512bh both = _mm512_cvtne2ps_pbh(_mm512_maskz_loadu_ps(k + 1 < x.depth ? inside : 0, odd + i),
                                                _mm512_maskz_loadu_ps(inside, even + i));
      _mm512_storeu_si512(out + k / 2 * stride + i,
                          _mm512_permutexvar_epi16(in_turn, reinterpret_cast<__m512i>(both)));
    }
  }
}
// NOLINTEND(portability-simd-intrinsics)

Strided<float> paired(const Operand& x, MappedBuffer& memory) {
  const Index pairs = (x.depth + 1) / 2;
  const bool in_depth = x.runs_in_depth();
  // An odd number of cache lines, so that a tile that walks across the runs uses all of the cache's sets.
  const Index stride = 16 * (((in_depth ? pairs : x.extent) + 15) / 16 | 1);
  memory.reserve_anew((in_depth ? x.extent : pairs) * stride * sizeof(float));
  write_pairs(x, in_depth, memory.as<float>(), stride);
  return {memory.as<float>(), in_depth ? stride : 1, in_depth ? 1 : stride};
}

void multiply_native(Product<float> p) {
  const FlushDenormals in_the_bias_too;
  p.is_paired = true;
  const Sparse sparse = sparse_operand(p);
  p.a = paired({p.a, p.rows, p.depth}, left_memory);
  if (sparse == Sparse::neither && p.b.column_stride == 1) {
    p.unpaired_depth = p.depth;
  } else {
    p.b = paired({p.b.transposed(), p.columns, p.depth}, right_memory).transposed();
  }
  p.depth = (p.depth + 1) / 2;
  multiply(p, sparse);
}

// The manuals leave room for another order or rounding, so each CPU is asked. The numbers range from ones
// whose products are denormal to large ones, and half of them lie just between two bfloat16.
bool native_gives_the_same_bits() {
  constexpr Index kRows = 24, kDepth = 9, kColumns = 48;
  std::vector<float> values((kRows + kColumns) * kDepth), native(kRows * kColumns), emulated(native.size());
  for (const std::uint32_t least_exponent : {0U, 56U, 120U}) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::uint64_t bits = scramble(static_cast<Index>(i + 1));
      const std::uint32_t sign_and_digits = i % 2 == 0 ? bits & 0x807FFFFF : (bits & 0x807F0000) | 0x8000;
      const bool is_right = std::cmp_greater_equal(i, kRows * kDepth);
      const std::uint32_t exponent = (least_exponent == 0 && is_right ? 140 : least_exponent) + (bits >> 60);
      values[i] = std::bit_cast<float>(sign_and_digits | exponent << 23);
    }
    Product<float> product{
        kRows,        kDepth, kColumns, {values.data(), kDepth, 1}, {&values[kRows * kDepth], kColumns, 1},
        native.data()};
    multiply_native(product);
    product.out = emulated.data();
    multiply_emulated(product);
    if (std::memcmp(native.data(), emulated.data(), native.size() * sizeof(float)) != 0) return false;
  }
  return true;
}

#endif

}  // namespace

void pair_rows([[maybe_unused]] Strided<float> b, [[maybe_unused]] Index depth,
               [[maybe_unused]] Index columns, [[maybe_unused]] float* out, [[maybe_unused]] Index stride) {
#if defined(__x86_64__)
  write_pairs({b.transposed(), columns, depth}, false, out, stride);
#endif
}

bool is_bf16_faster() {
  constexpr Index kSize = 256;
  // A model gains less than one product, since float32 skips more of the zeros that ReLU leaves.
  constexpr double kLeastGain = 1.3;
  if (!has_native_bf16()) return false;
  std::vector<float> ones(kSize * kSize, 1), out(ones.size());
  const Product<float> product{kSize,     kSize, kSize, {ones.data(), kSize, 1}, {ones.data(), kSize, 1},
                               out.data()};
  std::array<double, 2> least{HUGE_VAL, HUGE_VAL};
  for (int i = 0; i < 16; ++i) {
    const auto start = std::chrono::steady_clock::now();
    i % 2 == 0 ? multiply(product) : multiply_bf16(product);
    least[i % 2] = std::min(least[i % 2],
                            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return least[0] > kLeastGain * least[1];
}

bool has_native_bf16() {
#if defined(__x86_64__)
  if (current_target() != "avx512") return false;
  static const bool works = __builtin_cpu_supports("avx512bf16") && native_gives_the_same_bits();
  return works;
#else
  return false;
#endif
}

void multiply_bf16(const Product<float>& product) {
#if defined(__x86_64__)
  if (has_native_bf16()) return multiply_native(product);
#endif
  multiply_emulated(product);
}

}  // namespace shardgrad::detail
