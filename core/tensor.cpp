#include "shardgrad/core/tensor.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <ostream>

#include "shardgrad/core/base/pool.h"
#include "shardgrad/core/error.h"

namespace shardgrad {
namespace {

// The values from `first` on, over the axes from `axis` on.
std::string values_as_text(const Tensor& tensor, int axis, Index first) {
  constexpr Index kMostInFull = 200, kAtEachEnd = 3;
  const int rank = tensor.shape().rank();
  if (axis == rank)
    return with_type(tensor.dtype(), [&]<class T>() { return fmt::to_string(tensor.data<T>()[first]); });
  const Index extent = tensor.shape()[axis], stride = tensor.shape().from(axis + 1).size();
  const std::string gap = axis + 1 == rank ? ", " : ",\n" + std::string(axis + 1, ' ');
  std::string text = "[";
  for (Index i = 0; i < extent; ++i) {
    if (i > 0) text += gap;
    if (i == kAtEachEnd && extent > 2 * kAtEachEnd && (tensor.size() > kMostInFull || extent > kMostInFull)) {
      text += "..." + gap;
      i = extent - kAtEachEnd;
    }
    text += values_as_text(tensor, axis + 1, first + i * stride);
  }
  return text + "]";
}

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  return fmt::format("{} {}{}{}", to_string(tensor.dtype()), tensor.shape(),
                     tensor.shape().rank() > 1 ? '\n' : ' ', values_as_text(tensor, 0, 0));
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << to_string(tensor); }

Tensor Tensor::empty(const Shape& shape, DType dtype) {
  Tensor tensor;
  tensor.shape_ = shape;
  tensor.size_ = shape.size();
  tensor.dtype_ = dtype;
  tensor.storage_ = detail::allocate_pooled(Shape{tensor.size_, size_of(dtype)}.size());
  return tensor;
}

Tensor Tensor::zeros(const Shape& shape, DType dtype) {
  Tensor tensor = empty(shape, dtype);
  std::memset(tensor.bytes(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::full(const Shape& shape, double value, DType dtype) {
  Tensor tensor = empty(shape, dtype);
  with_type(dtype, [&]<class T>() {
    if constexpr (std::is_integral_v<T>) {
      constexpr auto kLeast = static_cast<double>(std::numeric_limits<T>::min());
      if (value != std::trunc(value) || value < kLeast || value >= -kLeast) {
        fail("the number {} is not an {}", value, to_string(dtype));
      }
    }
    std::fill_n(tensor.data<T>(), tensor.size(), static_cast<T>(value));
  });
  return tensor;
}

double Tensor::item() const {
  if (size_ != 1) fail("item: needs one element, but the shape is {}", to_string(shape_));
  return with_type(dtype_, [&]<class T>() { return static_cast<double>(*data<T>()); });
}

Tensor Tensor::reshaped(const Shape& shape) const {
  Tensor result = *this;
  result.shape_ = shape;
  if (std::count(shape.begin(), shape.end(), Shape::kUnknown) == 1) {
    const auto axis =
        static_cast<int>(std::find(shape.begin(), shape.end(), Shape::kUnknown) - shape.begin());
    result.shape_ = shape.with(axis, size_ / std::max<Index>(1, shape.with(axis, 1).size()));
  }
  if (result.shape_.size() != size_) {
    fail("reshape: the {} values of {} do not fit {}", size_, to_string(shape_), to_string(shape));
  }
  return result;
}

Tensor Tensor::rows(Index begin, Index end) const {
  if (begin < 0 || begin > end || end > shape_[0]) {
    fail("rows: [{}, {}) is outside shape {}", begin, end, to_string(shape_));
  }
  Tensor result = empty(shape_.with(0, end - begin), dtype_);
  std::copy_n(bytes() + begin * shape_.from(1).size() * size_of(dtype_), result.byte_size(), result.bytes());
  return result;
}

Tensor Tensor::clone() const {
  if (!defined()) return {};
  Tensor result = empty(shape_, dtype_);
  std::memcpy(result.bytes(), bytes(), byte_size());
  return result;
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result = empty(shape_, dtype);
  with_type(dtype_, [&]<class From>() {
    with_type(dtype, [&]<class To>() {
      std::transform(data<From>(), data<From>() + size_, result.data<To>(),
                     [](From value) { return static_cast<To>(value); });
    });
  });
  return result;
}

void Tensor::fail_as(DType dtype) const {
  if (!defined()) fail("the tensor is undefined");
  fail("the tensor holds {}, not {}", to_string(dtype_), to_string(dtype));
}

}  // namespace shardgrad
