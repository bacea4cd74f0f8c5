#include <cmath>
#include <limits>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/strided.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

struct Reduction {
  Shape kept;  // with 1 for each reduced axis
  Shape result;
  Index terms = 1;
};

Reduction plan(std::string_view op, const Shape& shape, const std::vector<int>& axes, bool keep_axes) {
  std::array<bool, Shape::kMaxRank> reduced{};
  reduced.fill(axes.empty());
  for (const int axis : axes) {
    if (axis < -shape.rank() || axis >= shape.rank())
      fail("{}: shape {} has no axis {}", op, to_string(shape), axis);
    reduced[shape.resolve(axis)] = true;
  }
  Reduction reduction{.kept = shape};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (reduced[axis]) {
      reduction.kept = reduction.kept.with(axis, 1);
      reduction.terms *= shape[axis];
    }
    if (keep_axes || !reduced[axis]) reduction.result = reduction.result + Shape{reduction.kept[axis]};
  }
  return reduction;
}

}  // namespace

Var sum(const Var& x, const std::vector<int>& axes, bool keep_axes) {
  const Reduction reduction = plan("sum", x.shape(), axes, keep_axes);
  return record(
      "sum", detail::sum_to(x.value(), reduction.kept).reshaped(reduction.result), {x},
      [kept = reduction.kept, shape = x.shape()](const Tensor& upstream, const InputGradients& inputs) {
        inputs.add(0, detail::broadcast_to(upstream.reshaped(kept), shape));
      });
}

Var mean(const Var& x, const std::vector<int>& axes, bool keep_axes) {
  const Index terms = plan("mean", x.shape(), axes, keep_axes).terms;
  return sum(x, axes, keep_axes) / static_cast<double>(std::max<Index>(terms, 1));
}

Var max(const Var& x, const std::vector<int>& axes, bool keep_axes) {
  const Reduction reduction = plan("max", x.shape(), axes, keep_axes);
  if (reduction.terms == 0) fail("max: shape {} has nothing along the reduced axes", to_string(x.shape()));
  Tensor largest = Tensor::empty(reduction.kept, x.dtype());
  with_type(x.dtype(), [&]<class T>() {
    using Limits = std::numeric_limits<T>;
    std::ranges::fill(largest.span<T>(), Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
    detail::for_each_offset(x.shape(), detail::broadcast_strides(reduction.kept, x.shape()),
                            [to = largest.data<T>(), from = x.value().data<T>()](Index i, Index offset) {
                              if (from[i] > to[offset] || std::isnan(from[i])) to[offset] = from[i];
                            });
  });
  return record("max", largest.reshaped(reduction.result), {x},
                [value = x.value(), largest](const Tensor& upstream, const InputGradients& inputs) {
                  const Tensor winners = equal(value, largest).value();
                  const Var share =
                      Var(upstream.reshaped(largest.shape())) / detail::sum_to(winners, largest.shape());
                  inputs.add(0, (share * winners).value());
                });
}

}  // namespace shardgrad
