#pragma once

#include "shardgrad/core/shape.h"

namespace shardgrad::detail {

using Strides = std::array<Index, Shape::kMaxRank>;

/// The strides with which a tensor of shape `from` reads as one of shape `to`: zero where it repeats.
inline Strides broadcast_strides(const Shape& from, const Shape& to) {
  Strides strides{};
  Index stride = 1;
  for (int back = 1; back <= from.rank(); ++back) {
    strides[to.rank() - back] = from[-back] == 1 ? 0 : stride;
    stride *= from[-back];
  }
  return strides;
}

/// Cuts the positions of a shape into the longest equal runs along which two operands have constant strides.
class Runs {
 public:
  /// How far each operand moves.
  struct Offsets {
    Index a = 0, b = 0;
  };

  Runs(const Shape& shape, const Strides& a, const Strides& b = {}) {
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      if (shape[axis] == 1) continue;
      const Axis& inner = axes_[last_];
      const bool continues = a[axis] == inner.step.a * inner.extent && b[axis] == inner.step.b * inner.extent;
      if (inner.extent == 1) {
        axes_[last_] = {shape[axis], {a[axis], b[axis]}};
      } else if (continues) {
        axes_[last_].extent *= shape[axis];
      } else {
        ++last_;
        axes_[last_] = {shape[axis], {a[axis], b[axis]}};
      }
    }
  }

  Index length() const { return axes_[0].extent; }
  /// Within a run.
  Offsets step() const { return axes_[0].step; }
  /// Of the run in hand.
  Offsets start() const { return start_; }

  void next() {
    for (int i = 1; i <= last_; ++i) {
      Axis& axis = axes_[i];
      ++axis.position;
      start_ = {start_.a + axis.step.a, start_.b + axis.step.b};
      if (axis.position < axis.extent) return;
      axis.position = 0;
      start_ = {start_.a - axis.step.a * axis.extent, start_.b - axis.step.b * axis.extent};
    }
  }

 private:
  struct Axis {
    Index extent = 1;
    Offsets step;
    Index position = 0;
  };

  std::array<Axis, Shape::kMaxRank> axes_{};  // the innermost first
  int last_ = 0;
  Offsets start_;
};

}  // namespace shardgrad::detail
