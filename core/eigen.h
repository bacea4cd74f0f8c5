#pragma once

// Eigen views of tensors, for writing ops. Only maps cross the library's boundary: an Eigen object that owns
// memory depends on each side's -march flags.

#include <Eigen/Core>

#include "shardgrad/core/tensor.h"

namespace shardgrad {

template <class T>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The last axis as columns, and all the others as rows.
template <Element T>
auto as_matrix(Tensor& tensor) {
  return Eigen::Map<RowMajorMatrix<T>>(tensor.data<T>(), tensor.shape().before(-1).size(),
                                       tensor.shape()[-1]);
}
template <Element T>
auto as_matrix(const Tensor& tensor) {
  return Eigen::Map<const RowMajorMatrix<T>>(tensor.data<T>(), tensor.shape().before(-1).size(),
                                             tensor.shape()[-1]);
}

/// All elements in a line, for element-wise arithmetic.
template <Element T>
auto as_array(Tensor& tensor) {
  return Eigen::Map<Eigen::ArrayX<T>>(tensor.data<T>(), tensor.size());
}
template <Element T>
auto as_array(const Tensor& tensor) {
  return Eigen::Map<const Eigen::ArrayX<T>>(tensor.data<T>(), tensor.size());
}

namespace detail {
// Eigen blocks a product, and so orders its sums, by the cache sizes that it detects.
inline const bool kEigenCachesFixed = (Eigen::setCpuCacheSizes(32 << 10, 512 << 10, 4 << 20), true);
}  // namespace detail

}  // namespace shardgrad
