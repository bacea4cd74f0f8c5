#pragma once

#include <memory>

#include "shardgrad/core/tensor.h"

namespace shardgrad {

/// A constant matrix that is mostly zeros, such as a graph's. Copies share it.
class SparseMatrix {
 public:
  /// Entry `i` has `values[i]` in row `rows[i]` and column `columns[i]`. Repeated places add up.
  SparseMatrix(const Shape& shape, const Tensor& rows, const Tensor& columns, const Tensor& values);

  Shape shape() const;
  SparseMatrix transposed() const { return {by_column_, by_row_}; }
  /// With [columns, ...], off the tape. A row's terms are added in the order of the entries.
  Tensor times(const Tensor& dense) const;

 private:
  struct Compressed;
  SparseMatrix(std::shared_ptr<const Compressed> by_row, std::shared_ptr<const Compressed> by_column)
      : by_row_(std::move(by_row)), by_column_(std::move(by_column)) {}

  std::shared_ptr<const Compressed> by_row_, by_column_;
};

}  // namespace shardgrad
