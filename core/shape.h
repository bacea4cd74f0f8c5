#pragma once

#include <array>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>

#include "shardgrad/core/dtype.h"
#include "shardgrad/core/error.h"

namespace shardgrad {

/// The extents of a tensor. A negative axis counts from the end.
class Shape {
 public:
  static constexpr int kMaxRank = 8;
  /// An extent that is not fixed: a dynamic variable's rows, or the axis that `reshape` works out.
  static constexpr Index kUnknown = -1;

  Shape() = default;
  Shape(std::initializer_list<Index> extents) : Shape(std::span(extents.begin(), extents.size())) {}
  explicit Shape(std::span<const Index> extents);

  int rank() const { return rank_; }
  Index operator[](int axis) const { return extents_[resolve(axis)]; }
  const Index* begin() const { return extents_.data(); }
  const Index* end() const { return extents_.data() + rank_; }

  /// The number of elements; 1 for a scalar.
  Index size() const;
  /// `axis` counted from the front. Throws if there is no such axis.
  int resolve(int axis) const;

  Shape with(int axis, Index extent) const;
  /// The axes before `axis`, and those from `axis` on.
  Shape before(int axis) const;
  Shape from(int axis) const;
  /// These axes followed by those of `other`.
  Shape operator+(const Shape& other) const;

  bool operator==(const Shape&) const = default;

 private:
  std::array<Index, kMaxRank> extents_{};
  int rank_ = 0;
};

/// As in "[?, 16]".
std::string to_string(const Shape& shape);

std::ostream& operator<<(std::ostream& out, const Shape& shape);

namespace detail {
struct FormatsAsText : fmt::formatter<std::string_view> {
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(to_string(value), context);
  }
};
}  // namespace detail

}  // namespace shardgrad

template <>
struct fmt::formatter<shardgrad::Shape> : shardgrad::detail::FormatsAsText {};
