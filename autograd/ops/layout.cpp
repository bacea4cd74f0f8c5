#include <numeric>

#include <fmt/ranges.h>
#include <cmath>
#include <tuple>
#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/kernels/reduce.h"
#include "shardgrad/core/kernels/strided.h"

namespace shardgrad {
namespace {

// Copies `count` positions of an axis between tensors that agree on all other axes.
void copy_along(int axis, Index count, const Tensor& from, Index from_start, Tensor& to, Index to_start) {
  const Index unit = from.shape().from(axis + 1).size() * size_of(from.dtype());
  const Index from_run = from.shape()[axis] * unit, to_run = to.shape()[axis] * unit;
  const Index outer = from.shape().before(axis).size();
  const std::byte* source = from.bytes() + from_start * unit;
  std::byte* target = to.bytes() + to_start * unit;
  for (Index i = 0; i < outer; ++i) std::copy_n(source + i * from_run, count * unit, target + i * to_run);
}

Tensor sliced(const Tensor& x, int axis, Index begin, Index end) {
  Tensor result = Tensor::empty(x.shape().with(axis, end - begin), x.dtype());
  copy_along(axis, end - begin, x, begin, result, 0);
  return result;
}

using detail::axis_of;
using detail::permuted;

}  // namespace

Var reshape(const Var& x, const Shape& shape) {
  return record("reshape", x.value().reshaped(shape), {x},
                [original = x.shape()](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, upstream.reshaped(original));
                });
}

Var flatten(const Var& x) {
  return reshape(x, {x.shape()[axis_of("flatten", x.shape(), 0)], x.shape().from(1).size()});
}

Var transpose(const Var& x, const std::vector<int>& order) {
  const int rank = x.shape().rank();
  std::vector<int> identity(rank);
  std::iota(identity.begin(), identity.end(), 0);
  std::vector<int> forward = order.empty() ? identity : order;
  if (order.empty() && rank >= 2) std::swap(forward[rank - 1], forward[rank - 2]);
  for (int& axis : forward) axis = axis_of("transpose", x.shape(), axis);
  if (!std::ranges::is_permutation(forward, identity)) {
    fail("transpose: the order must name each axis of {} once", to_string(x.shape()));
  }
  std::vector<int> back(rank);
  for (int axis = 0; axis < rank; ++axis) back[forward[axis]] = axis;
  return record("transpose", permuted(x.value(), forward), {x},
                [back](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, permuted(upstream, back));
                });
}

Var concat(const std::vector<Var>& parts, int axis) {
  if (parts.empty()) fail("concat: needs at least one part");
  const Var& first = parts.front();
  axis = axis_of("concat", first.shape(), axis);
  if (parts.size() == 1) return first;
  std::vector<Index> starts{0};
  for (const Var& part : parts) {
    detail::require_same_type("concat", first.value(), part.value());
    if (part.shape().rank() != first.shape().rank() ||
        part.shape().with(axis, 0) != first.shape().with(axis, 0)) {
      fail("concat: shapes {} and {} differ off axis {}", to_string(first.shape()), to_string(part.shape()),
           axis);
    }
    starts.push_back(starts.back() + part.shape()[axis]);
  }
  Tensor joined = Tensor::empty(first.shape().with(axis, starts.back()), first.dtype());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    copy_along(axis, starts[i + 1] - starts[i], parts[i].value(), 0, joined, starts[i]);
  }
  return record("concat", joined, parts,
                [axis, starts](const Tensor& upstream, const InputGradients& inputs) {
                  for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
                    if (inputs.wants(i)) inputs.add(i, sliced(upstream, axis, starts[i], starts[i + 1]));
                  }
                });
}

Var scaled_concat(const std::vector<Var>& parts, const Var& factors) {
  constexpr std::string_view kOp = "scaled_concat";
  if (parts.empty()) fail("{}: needs at least one part", kOp);
  Index width = 0;
  for (const Var& part : parts) {
    detail::require_same_type(kOp, factors.value(), part.value());
    if (part.shape().rank() != 2 || part.shape()[0] != parts[0].shape()[0])
      fail("{}: shapes {} and {} are not matrices of one height", kOp, to_string(parts[0].shape()),
           to_string(part.shape()));
    width += part.shape()[1];
  }
  if (factors.shape() != Shape{width})
    fail("{}: the factors have shape {}, not [{}]", kOp, to_string(factors.shape()), width);
  const Index rows = parts[0].shape()[0];
  std::vector<Var> operands = parts;
  operands.push_back(factors);
  return with_floating(kOp, factors.dtype(), [&]<class T>() {
    Tensor joined = Tensor::empty({rows, width}, factors.dtype());
    for (Index first = 0; const Var& part : parts) {
      const Index columns = part.shape()[1];
      detail::scale_columns<T>({part.value().data<T>(), columns}, factors.value().data<T>() + first, rows,
                               columns, {joined.data<T>() + first, width});
      first += columns;
    }
    return record(kOp, joined, operands, [=](const Tensor& upstream, const InputGradients& inputs) {
      Tensor of_factors = Tensor::empty({width}, upstream.dtype());
      for (Index i = 0, first = 0; i < std::ssize(parts); first += parts[i++].shape()[1]) {
        const Tensor& part = parts[i].value();
        const Index columns = part.shape()[1];
        const detail::Band<const T> band{upstream.data<T>() + first, width};
        if (inputs.wants(parts.size()))
          detail::dot_columns<T>(band, {part.data<T>(), columns}, rows, columns,
                                 of_factors.data<T>() + first);
        if (!inputs.wants(i)) continue;
        Tensor gradient = Tensor::empty(part.shape(), part.dtype());
        detail::scale_columns<T>(band, factors.value().data<T>() + first, rows, columns,
                                 {gradient.data<T>(), columns});
        inputs.add(i, std::move(gradient));
      }
      inputs.add(parts.size(), std::move(of_factors));
    });
  });
}

Var stack(const std::vector<Var>& parts, int axis) {
  if (parts.empty()) fail("stack: needs at least one part");
  const Shape& shape = parts.front().shape();
  axis = axis_of("stack", shape + Shape{1}, axis);
  std::vector<Var> widened;
  for (const Var& part : parts) {
    if (part.shape() != shape)
      fail("stack: shapes {} and {} differ", to_string(shape), to_string(part.shape()));
    widened.push_back(reshape(part, shape.before(axis) + Shape{1} + shape.from(axis)));
  }
  return concat(widened, axis);
}

Var slice(const Var& x, int axis, Index begin, Index end) {
  axis = axis_of("slice", x.shape(), axis);
  if (begin < 0 || begin > end || end > x.shape()[axis]) {
    fail("slice: [{}, {}) is outside axis {} of {}", begin, end, axis, to_string(x.shape()));
  }
  if (end - begin == x.shape()[axis]) return x;
  return record("slice", sliced(x.value(), axis, begin, end), {x},
                [=, shape = x.shape()](const Tensor& upstream, const InputGradients& inputs) {
                  Tensor gradient = Tensor::zeros(shape, upstream.dtype());
                  copy_along(axis, end - begin, upstream, 0, gradient, begin);
                  inputs.add(0, std::move(gradient));
                });
}

// The pieces write their gradients into one tensor, which a node between them and `x` then hands over. Slices
// would each make and add a whole one.
std::vector<Var> split(const Var& x, int axis, const std::vector<Index>& sizes) {
  constexpr std::string_view kOp = "split";
  axis = axis_of(kOp, x.shape(), axis);
  const std::vector<Index> counts = sizes.empty() ? std::vector<Index>(x.shape()[axis], 1) : sizes;
  if (std::reduce(counts.begin(), counts.end()) != x.shape()[axis] ||
      std::ranges::any_of(counts, [](Index count) { return count < 0; }))
    fail("{}: sizes {} do not make up axis {} of {}", kOp, fmt::join(sizes, ", "), axis,
         to_string(x.shape()));
  const auto whole = std::make_shared<Tensor>();
  const Tensor nothing = Tensor::scalar(0, x.dtype());
  const Var collector =
      record(kOp, nothing, {x}, [whole](const Tensor& /*upstream*/, const InputGradients& inputs) {
        inputs.add(0, std::move(*whole));
      });
  std::vector<Var> pieces;
  Index begin = 0;
  for (const Index count : counts) {
    pieces.push_back(record(kOp, sliced(x.value(), axis, begin, begin + count), {collector},
                            [=, shape = x.shape()](const Tensor& upstream, const InputGradients& inputs) {
                              if (!whole->defined()) *whole = Tensor::zeros(shape, upstream.dtype());
                              copy_along(axis, count, upstream, 0, *whole, begin);
                              inputs.add(0, nothing);
                            }));
    begin += count;
  }
  return pieces;
}

Var broadcast_to(const Var& x, const Shape& shape) {
  constexpr std::string_view kOp = "broadcast_to";
  if (!x.defined()) fail("{}: an operand is undefined", kOp);
  if (detail::broadcast_shapes(kOp, x.shape(), shape) != shape)
    fail("{}: shape {} is larger than {}", kOp, to_string(x.shape()), to_string(shape));
  return record(kOp, detail::repeated_to(x.value(), shape), {x},
                [original = x.shape()](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, detail::sum_to(upstream, original));
                });
}

Var gather(const Var& x, const Tensor& indices, int axis) {
  if (is_floating(indices.dtype()))
    fail("gather: indices must be integers, not {}", to_string(indices.dtype()));
  axis = axis_of("gather", x.shape(), axis);
  const Shape outer = x.shape().before(axis);
  const Index extent = x.shape()[axis], all = outer.size() * extent;
  if (all > UINT32_MAX)
    fail("gather: shape {} has more than 2^32 positions up to axis {}", to_string(x.shape()), axis);
  const Tensor wide = indices.cast(DType::int64);
  std::vector<std::uint32_t> rows;
  for (Index i = 0, count = outer.size(); i < count; ++i) {
    for (const Index row : wide.span<Index>()) {
      if (row < 0 || row >= extent) fail("gather: index {} is outside {} rows", row, extent);
      rows.push_back(static_cast<std::uint32_t>(i * extent + row));
    }
  }
  return detail::gather_checked("gather", axis == 0 ? x : reshape(x, Shape{all} + x.shape().from(axis + 1)),
                                std::move(rows), outer + indices.shape());
}

TopK top_k(const Var& x, Index k) {
  const Index width = x.shape()[axis_of("top_k", x.shape(), -1)];
  if (k < 0 || k > width) fail("top_k: the last axis of {} has no {} positions", to_string(x.shape()), k);
  Tensor indices = Tensor::empty(x.shape().with(-1, k), DType::int64), places = indices.clone();
  std::vector<Index> order(width);
  with_type(x.dtype(), [&]<class T>() {
    for (Index row = 0; row * k < indices.size(); ++row) {
      const T* values = x.value().data<T>() + row * width;
      // A NaN comes first, so that it is not lost.
      const auto key = [=](Index i) {
        return std::isnan(values[i]) ? std::tuple(true, T{0}, -i) : std::tuple(false, values[i], -i);
      };
      std::iota(order.begin(), order.end(), 0);
      std::ranges::partial_sort(order, order.begin() + k, std::greater(), key);
      for (Index i = 0; i < k; ++i)
        places.data<Index>()[row * k + i] = row * width + (indices.data<Index>()[row * k + i] = order[i]);
    }
  });
  return {gather(reshape(x, {x.value().size()}), places), indices};
}

detail::RowView detail::rows_of(const Tensor& tensor) {
  const Index width = tensor.shape().rank() == 0 ? 1 : tensor.shape().from(1).size();
  return {Tensor(tensor).bytes(), width, width, tensor.dtype()};
}

Var detail::gather_checked(std::string_view op, const Var& x, std::vector<std::uint32_t> rows,
                           const Shape& outer) {
  Tensor result = Tensor::empty(outer + x.shape().from(1), x.dtype());
  gather_rows(rows_of(x.value()), rows, result.bytes());
  return record(
      op, result, {x},
      [rows = std::move(rows), shape = x.shape()](const Tensor& upstream, const InputGradients& inputs) {
        Tensor gradient = Tensor::zeros(shape, upstream.dtype());
        scatter_add_rows(rows_of(gradient), rows, upstream.bytes());
        inputs.add(0, std::move(gradient));
      });
}

}  // namespace shardgrad
