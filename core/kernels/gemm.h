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
};

/// Each sum starts from the bias and runs over the depth in order, so the bits of a row depend neither on the
/// other rows nor on the vector width. In float32 a zero times an infinity may count as zero.
void multiply(const Product<float>& product);
void multiply(const Product<double>& product);

/// The same with both operands rounded to bfloat16. Of each two terms the second is added first, and
/// denormals count as zero, because x86's instruction does so; other CPUs get those bits from float32
/// arithmetic.
void multiply_bf16(const Product<float>& product);
/// Whether that uses the instruction, and so is faster than `multiply`.
bool has_native_bf16();

/// The operand that has enough zeros for skipping them to be faster.
enum class Sparse : std::uint8_t { neither, a, b };
Sparse sparse_operand(const Product<float>& product);
/// The bits of `multiply`.
void multiply_sparse(const Product<float>& product, Sparse operand);

}  // namespace shardgrad::detail
