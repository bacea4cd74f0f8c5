#pragma once

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// A matrix whose element (i, j) is `data[i * row_stride + j * column_stride]`. One stride is 1.
template <class T>
struct Strided {
  const T* data;
  Index row_stride;
  Index column_stride;

  Strided transposed() const { return {data, column_stride, row_stride}; }
  Strided from(Index i, Index j) const {
    return {data + i * row_stride + j * column_stride, row_stride, column_stride};
  }
};

/// out[rows, columns] = a[rows, depth] · b[depth, columns] + bias, then ReLU if asked.
template <class T>
struct Product {
  Index rows, depth, columns;
  Strided<T> a, b;
  T* out;                   ///< contiguous
  const T* bias = nullptr;  ///< one for each column, or none
  bool relu = false;
  /// Each element of `a` and `b` is two bfloat16 that follow one another in depth, the first in its low bits.
  /// Only for a CPU that multiplies these.
  bool is_paired = false;
  /// If set, `b` is still float32 of this depth, and is paired as it is packed.
  Index unpaired_depth = 0;
};

/// Each sum starts from the bias and runs over the depth in order, so the bits of a row depend neither on the
/// other rows nor on the vector width. In float32 a zero times an infinity may count as zero.
void multiply(const Product<float>& product);
void multiply(const Product<double>& product);

/// The same with both operands rounded to bfloat16. Of each two terms the second is added first, and
/// denormals count as zero, because x86's instruction does so; other CPUs get those bits from float32
/// arithmetic.
void multiply_bf16(const Product<float>& product);
/// Whether that uses the instruction.
bool has_native_bf16();
/// Times both on a usual layer, which takes a few milliseconds. On some CPUs the instruction is slow.
bool is_bf16_faster();

/// Writes [depth, columns] of `b` as rows of pairs that are `stride` apart, and pads them with zeros to whole
/// vectors.
void pair_rows(Strided<float> b, Index depth, Index columns, float* out, Index stride);

/// The operand that has enough zeros for skipping them to be faster. With `is_paired`, of operands that are
/// yet to be paired. The bits do not depend on it.
enum class Sparse : std::uint8_t { neither, a, b };
Sparse sparse_operand(const Product<float>& product);
void multiply(const Product<float>& product, Sparse sparse);
/// On this thread.
void multiply_sparse(const Product<float>& product, Sparse operand);

}  // namespace shardgrad::detail
