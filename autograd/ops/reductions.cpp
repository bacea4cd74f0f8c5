#include <algorithm>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/autograd/ops/softmax.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/reduce.h"
#include "shardgrad/core/kernels/strided.h"

namespace shardgrad {
namespace {

using detail::Reduction;

struct ReducedAxes {
  Shape kept;  // with 1 for each reduced axis
  Shape result;
  Index terms = 1;
  std::array<bool, Shape::kMaxRank> is_reduced{};
};

ReducedAxes plan(std::string_view op, const Shape& shape, const std::vector<int>& axes, bool keep_axes) {
  ReducedAxes reduced{.kept = shape};
  reduced.is_reduced.fill(axes.empty());
  for (const int axis : axes) reduced.is_reduced[detail::axis_of(op, shape, axis)] = true;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (reduced.is_reduced[axis]) {
      reduced.kept = reduced.kept.with(axis, 1);
      reduced.terms *= shape[axis];
    }
    if (keep_axes || !reduced.is_reduced[axis]) reduced.result = reduced.result + Shape{reduced.kept[axis]};
  }
  return reduced;
}

Var extreme(std::string_view op, Reduction which, const Var& x, const std::vector<int>& axes,
            bool keep_axes) {
  const ReducedAxes reduced = plan(op, x.shape(), axes, keep_axes);
  if (reduced.terms == 0) fail("{}: shape {} has nothing along the reduced axes", op, to_string(x.shape()));
  const Tensor best = reduced_to(which, x.value(), reduced.kept);
  return record(op, best.reshaped(reduced.result), {x},
                [value = x.value(), best](const Tensor& upstream, const InputGradients& inputs) {
                  const Tensor winners = equal(value, best).value();
                  const Var share =
                      Var(upstream.reshaped(best.shape())) / detail::sum_to(winners, best.shape());
                  inputs.add(0, (share * winners).value());
                });
}

enum class Direction : std::uint8_t { forward, backward };

Tensor running_sums(const Tensor& x, int axis, Direction direction) {
  Tensor sums = x.clone();
  const Index terms = x.shape()[axis], inner = x.shape().from(axis + 1).size();
  const Index step = direction == Direction::forward ? inner : -inner;
  with_type(x.dtype(), [&]<class T>() {
    for (Index start = 0; start < x.size(); start += terms * inner) {
      T* at = sums.data<T>() + start + (step < 0 ? (terms - 1) * inner : 0);
      for (Index term = 1; term < terms; ++term, at += step) {
        for (Index i = 0; i < inner; ++i) at[step + i] += at[i];
      }
    }
  });
  return sums;
}

}  // namespace

Var sum(const Var& x, const std::vector<int>& axes, bool keep_axes) {
  const ReducedAxes reduced = plan("sum", x.shape(), axes, keep_axes);
  return record(
      "sum", detail::sum_to(x.value(), reduced.kept).reshaped(reduced.result), {x},
      [kept = reduced.kept, shape = x.shape()](const Tensor& upstream, const InputGradients& inputs) {
        inputs.add(0, detail::repeated_to(upstream.reshaped(kept), shape));
      });
}

Var mean(const Var& x, const std::vector<int>& axes, bool keep_axes) {
  const Index terms = plan("mean", x.shape(), axes, keep_axes).terms;
  return sum(x, axes, keep_axes) / static_cast<double>(std::max<Index>(terms, 1));
}

Var max(const Var& x, const std::vector<int>& axes, bool keep_axes) {
  return extreme("max", Reduction::max, x, axes, keep_axes);
}

Var min(const Var& x, const std::vector<int>& axes, bool keep_axes) {
  return extreme("min", Reduction::min, x, axes, keep_axes);
}

Var cumsum(const Var& x, int axis) {
  axis = detail::axis_of("cumsum", x.shape(), axis);
  return record("cumsum", running_sums(x.value(), axis, Direction::forward), {x},
                [axis](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, running_sums(upstream, axis, Direction::backward));
                });
}

Var logsumexp(const Var& x, const std::vector<int>& axes, bool keep_axes) {
  constexpr std::string_view kOp = "logsumexp";
  const ReducedAxes reduced = plan(kOp, x.shape(), axes, keep_axes);
  std::vector<int> reduced_last;
  for (const bool wanted : {false, true}) {
    for (int axis = 0; axis < x.shape().rank(); ++axis) {
      if (reduced.is_reduced[axis] == wanted) reduced_last.push_back(axis);
    }
  }
  const Var rows = reshape(std::ranges::is_sorted(reduced_last) ? x : transpose(x, reduced_last),
                           {reduced.kept.size(), reduced.terms});
  const detail::Softmax parts(kOp, rows.value());
  return record(kOp, (Var(parts.shifts) + parts.log_totals).value().reshaped(reduced.result), {rows},
                [parts](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, (Var(parts.probabilities) * upstream.reshaped(parts.shifts.shape())).value());
                });
}

}  // namespace shardgrad
