#include "shardgrad/core/eigen.h"
#include "shardgrad/core/kernels/gemm.h"

namespace shardgrad::detail {

void multiply(const Product<double>& product) {
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  const auto view = [](Strided<double> matrix, Index rows, Index columns) {
    return Eigen::Map<const RowMajorMatrix<double>, 0, Strides>(
        matrix.data, rows, columns, Strides(matrix.row_stride, matrix.column_stride));
  };
  Eigen::Map<RowMajorMatrix<double>> out(product.out, product.rows, product.columns);
  out = view(product.a, product.rows, product.depth)
            .lazyProduct(view(product.b, product.depth, product.columns));
  if (product.bias != nullptr)
    out.rowwise() += Eigen::Map<const Eigen::RowVectorXd>(product.bias, product.columns);
  if (product.relu) out = (out.array() < 0).select(0, out);
}

}  // namespace shardgrad::detail
