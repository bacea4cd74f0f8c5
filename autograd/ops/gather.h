#pragma once

#include <cstdint>
#include <vector>

#include "shardgrad/autograd/tape.h"
#include "shardgrad/core/kernels/rows.h"

namespace shardgrad::detail {

/// The rows of axis 0. The view writes to the tensor's values.
RowView rows_of(const Tensor& tensor);

/// `gather` for row numbers that are known to be in range; the result has shape `outer` and then a row's.
Var gather_checked(std::string_view op, const Var& x, std::vector<std::uint32_t> rows, const Shape& outer);

}  // namespace shardgrad::detail
