#include "shardgrad/core/sparse_matrix.h"

#include <algorithm>
#include <numeric>

#include "shardgrad/core/kernels/weighted_rows.h"

namespace shardgrad {

struct SparseMatrix::Compressed {
  Compressed(Index count, const Tensor& lines, const Tensor& places, const Tensor& entries)
      : splits(count + 1), others(lines.size()), values(Tensor::empty({lines.size()}, entries.dtype())) {
    for (const Index line : lines.span<Index>()) ++splits[line + 1];
    std::partial_sum(splits.begin(), splits.end(), splits.begin());
    std::vector<Index> next = splits;
    with_floating("SparseMatrix", values.dtype(), [&]<class T>() {
      for (Index i = 0; i < lines.size(); ++i) {
        const Index at = next[lines.data<Index>()[i]]++;
        others[at] = static_cast<std::uint32_t>(places.data<Index>()[i]);
        values.data<T>()[at] = entries.data<T>()[i];
      }
    });
  }

  std::vector<Index> splits;
  std::vector<std::uint32_t> others;
  Tensor values;
};

SparseMatrix::SparseMatrix(const Shape& shape, const Tensor& rows, const Tensor& columns,
                           const Tensor& values) {
  if (shape.rank() != 2 || std::min(shape[0], shape[1]) < 0 || std::max(shape[0], shape[1]) > UINT32_MAX ||
      is_floating(rows.dtype()) || is_floating(columns.dtype()) || rows.size() != values.size() ||
      columns.size() != values.size())
    fail(
        "SparseMatrix: needs two extents below 2^32, and an integer row and column for each value, not {} "
        "with {} rows, {} columns and {} values",
        to_string(shape), rows.size(), columns.size(), values.size());
  const std::array places{rows.cast(DType::int64), columns.cast(DType::int64)};
  for (const int axis : {0, 1}) {
    for (const Index place : places[axis].span<Index>()) {
      if (place < 0 || place >= shape[axis])
        fail("SparseMatrix: index {} is outside axis {} of {}", place, axis, to_string(shape));
    }
  }
  by_row_ = std::make_shared<Compressed>(shape[0], places[0], places[1], values);
  by_column_ = std::make_shared<Compressed>(shape[1], places[1], places[0], values);
}

Shape SparseMatrix::shape() const {
  return {std::ssize(by_row_->splits) - 1, std::ssize(by_column_->splits) - 1};
}

Tensor SparseMatrix::times(const Tensor& dense) const {
  if (dense.shape().rank() == 0 || dense.shape()[0] != shape()[1])
    fail("matmul: cannot multiply a sparse {} by {}", to_string(shape()), to_string(dense.shape()));
  Tensor out = Tensor::empty(dense.shape().with(0, shape()[0]), dense.dtype());
  with_floating("matmul", dense.dtype(), [&]<class T>() {
    const Tensor weights = by_row_->values.cast(dense.dtype());
    detail::sum_weighted_rows<T>({by_row_->splits, by_row_->others, weights.data<T>(), dense.data<T>(),
                                  dense.shape().from(1).size(), out.data<T>()});
  });
  return out;
}

}  // namespace shardgrad
