// Matrix products of bfloat16 operands. Both ways rewrite the operands and hand them to the float32 kernels.

#include <algorithm>
#include <array>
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

using Rewrite = Strided<float> (*)(const Operand&, MappedBuffer&);

void multiply_rewritten(Product<float> p, Rewrite rewrite) {
  thread_local MappedBuffer left, right;
  p.a = rewrite({p.a, p.rows, p.depth}, left);
  p.b = rewrite({p.b.transposed(), p.columns, p.depth}, right).transposed();
  if (p.is_paired) p.depth = (p.depth + 1) / 2;
  multiply(p);
}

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

void multiply_emulated(const Product<float>& product) {
  const FlushDenormals as_the_instruction_does;
  multiply_rewritten(product, rounded_and_swapped);
}

#if defined(__x86_64__)

// NOLINTBEGIN(portability-simd-intrinsics)
[[gnu::target("avx512f,avx512bw,avx512bf16")]] Strided<float> paired(const Operand& x, MappedBuffer& memory) {
  const Index pairs = (x.depth + 1) / 2;
  memory.reserve_anew((x.extent * pairs + 16) * sizeof(float));  // a row's last store may run over
  auto* out = memory.as<float>();
  const auto first = [](Index count) {
    return static_cast<__mmask16>((1U << std::clamp<Index>(count, 0, 16)) - 1);
  };
  if (x.runs_in_depth()) {
    for (Index i = 0; i < x.extent; ++i) {
      const float* from = x.values.from(i, 0).data;
      for (Index k = 0; k < x.depth; k += 32) {
        const bool is_whole = k + 32 <= x.depth;
        const __m512 low =
            is_whole ? _mm512_loadu_ps(from + k) : _mm512_maskz_loadu_ps(first(x.depth - k), from + k);
        const __m512 high = is_whole ? _mm512_loadu_ps(from + k + 16)
                                     : _mm512_maskz_loadu_ps(first(x.depth - k - 16), from + k + 16);
        _mm512_storeu_si512(out + i * pairs + k / 2,
                            reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low)));
      }
    }
    return {out, pairs, 1};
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
      _mm512_storeu_si512(out + k / 2 * x.extent + i,
                          _mm512_permutexvar_epi16(in_turn, reinterpret_cast<__m512i>(both)));
    }
  }
  return {out, 1, x.extent};
}
// NOLINTEND(portability-simd-intrinsics)

void multiply_native(Product<float> product) {
  const FlushDenormals in_the_bias_too;
  product.is_paired = true;
  multiply_rewritten(product, paired);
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
