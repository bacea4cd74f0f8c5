#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "shardgrad/core/shape.h"

namespace shardgrad {

/// A cheap handle on contiguous, row-major, 64-byte aligned values. Copies share the values; `clone` does
/// not. Threads may read one tensor together.
class Tensor {
 public:
  /// No tensor at all; see `defined`.
  Tensor() = default;

  /// Values are left unset.
  static Tensor empty(const Shape& shape, DType dtype = DType::float32);
  static Tensor zeros(const Shape& shape, DType dtype = DType::float32);
  static Tensor full(const Shape& shape, double value, DType dtype = DType::float32);
  static Tensor scalar(double value, DType dtype = DType::float32) { return full({}, value, dtype); }

  template <Element T>
  static Tensor of(const Shape& shape, const std::vector<T>& values) {
    Tensor tensor = empty({std::ssize(values)}, dtype_of<T>).reshaped(shape);
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }
  template <Element T>
  static Tensor of(const std::vector<T>& values) {
    return of<T>({std::ssize(values)}, values);
  }

  bool defined() const { return storage_ != nullptr; }
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  Index size() const { return size_; }
  Index byte_size() const { return size_ * size_of(dtype_); }

  /// Typed access throws if `T` is not the tensor's type.
  template <Element T>
  T* data() {
    require(dtype_of<T>);
    return reinterpret_cast<T*>(storage_.get());
  }
  template <Element T>
  const T* data() const {
    require(dtype_of<T>);
    return reinterpret_cast<const T*>(storage_.get());
  }
  template <Element T>
  std::span<T> span() {
    return {data<T>(), static_cast<std::size_t>(size_)};
  }
  template <Element T>
  std::span<const T> span() const {
    return {data<T>(), static_cast<std::size_t>(size_)};
  }
  template <Element T>
  std::vector<T> to_vector() const {
    return {data<T>(), data<T>() + size_};
  }
  std::byte* bytes() { return storage_.get(); }
  const std::byte* bytes() const { return storage_.get(); }

  /// The value of a tensor of one element.
  double item() const;

  /// The same values in another shape, which may hold one `Shape::kUnknown`.
  Tensor reshaped(const Shape& shape) const;
  /// A copy of rows [begin, end) of axis 0.
  Tensor rows(Index begin, Index end) const;
  Tensor clone() const;
  /// Shares the values if the type is already `dtype`.
  Tensor cast(DType dtype) const;

  /// Whether no other handle shares these values, so that writing to them surprises nobody.
  bool unique() const { return storage_.use_count() == 1; }

 private:
  void require(DType dtype) const {
    if (dtype != dtype_ || !defined()) fail_as(dtype);
  }
  [[noreturn]] void fail_as(DType dtype) const;

  std::shared_ptr<std::byte> storage_;
  Shape shape_;
  Index size_ = 0;
  DType dtype_ = DType::float32;
};

/// As in "float32 [2, 2]" and then the values, a row on each line. Long axes show only their ends.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace shardgrad

template <>
struct fmt::formatter<shardgrad::Tensor> : shardgrad::detail::FormatsAsText {};
