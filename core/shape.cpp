#include "shardgrad/core/shape.h"

#include <algorithm>
#include <ostream>

#include "shardgrad/core/error.h"

namespace shardgrad {

Shape::Shape(std::span<const Index> extents) : rank_(static_cast<int>(extents.size())) {
  if (rank_ > kMaxRank) fail("a shape has at most {} axes, not {}", kMaxRank, rank_);
  std::copy(extents.begin(), extents.end(), extents_.begin());
}

Index Shape::size() const {
  Index product = 1;
  for (const Index extent : *this) {
    if (extent < 0 || __builtin_mul_overflow(product, extent, &product)) {
      fail("shape {} has no valid size", to_string(*this));
    }
  }
  return product;
}

int Shape::resolve(int axis) const {
  if (axis < -rank_ || axis >= rank_) fail("shape {} has no axis {}", to_string(*this), axis);
  return axis < 0 ? axis + rank_ : axis;
}

Shape Shape::with(int axis, Index extent) const {
  Shape result = *this;
  result.extents_[resolve(axis)] = extent;
  return result;
}

Shape Shape::before(int axis) const {
  return Shape(std::span(begin(), axis == rank_ ? rank_ : resolve(axis)));
}

Shape Shape::from(int axis) const {
  return Shape(std::span(begin() + (axis == rank_ ? rank_ : resolve(axis)), end()));
}

Shape Shape::operator+(const Shape& other) const {
  std::array<Index, std::size_t{2} * kMaxRank> joined{};
  std::copy(other.begin(), other.end(), std::copy(begin(), end(), joined.begin()));
  return Shape(std::span(joined.data(), rank_ + other.rank_));
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const Index extent : shape) {
    if (text.size() > 1) text += ", ";
    text += extent == Shape::kUnknown ? "?" : std::to_string(extent);
  }
  return text + "]";
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace shardgrad
