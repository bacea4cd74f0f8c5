#include "shardgrad/dist/constraint.h"

#include <cmath>
#include <numeric>

namespace shardgrad {

Constraint non_negative() {
  return [](Tensor& rows) {
    with_floating("non_negative", rows.dtype(), [&]<class T>() {
      for (T& value : rows.span<T>()) value = std::max(value, T{0});
    });
  };
}

Constraint unit_norm() {
  return [](Tensor& rows) {
    with_floating("unit_norm", rows.dtype(), [&]<class T>() {
      const Index width = rows.shape()[1];
      for (Index at = 0; at < rows.size(); at += width) {
        const std::span<T> row = rows.span<T>().subspan(at, width);
        const T norm = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), T{0}));
        if (norm == 0) continue;
        for (T& value : row) value /= norm;
      }
    });
  };
}

}  // namespace shardgrad
