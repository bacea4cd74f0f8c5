#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "shardgrad/core/random.h"
#include "shardgrad/core/tensor.h"

namespace shardgrad {

/// The part of a variable that an initializer is asked to make.
struct InitialRows {
  Shape shape;                  ///< of the whole variable; a dynamic one has unknown rows
  std::span<const Index> rows;  ///< consecutive row numbers from some offset on, or a dynamic variable's keys
  Random random;                ///< a stream that depends on the store's seed and the variable's name
};

/// Makes initial values a piece at a time, so that no rank holds a whole table. A value must depend only on
/// its row and column, and not on what else is in the piece. Threads call an initializer at the same time.
class Initializer {
 public:
  /// Fills `out`, of shape [rows, row...] and the variable's type.
  using Function = std::function<void(const InitialRows& piece, Tensor& out)>;

  /// Zeros.
  Initializer() : Initializer(0.0) {}
  explicit Initializer(Function function) : function_(std::move(function)) {}
  /// A constant.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Initializer(Number value)
      : Initializer(std::is_integral_v<Number> ? Tensor::of<Index>({}, {static_cast<Index>(value)})
                                               : Tensor::scalar(static_cast<double>(value), DType::float64)) {
  }
  /// zeros, ones, uniform, normal, truncated_normal, glorot, he or orthogonal.
  Initializer(std::string_view name);
  template <std::size_t N>
  Initializer(const char (&name)[N]) : Initializer(std::string_view(name)) {}
  /// A scalar, one row for every row, or the whole tensor, which draws a warning if it is large.
  Initializer(const Tensor& values);

  void operator()(const InitialRows& piece, Tensor& out) const { function_(piece, out); }

 private:
  Function function_;
};

namespace init {

Initializer uniform(double low = -0.05, double high = 0.05);
Initializer normal(double mean = 0, double stddev = 0.05);
/// Values beyond two standard deviations are drawn again.
Initializer truncated_normal(double mean = 0, double stddev = 0.05);
/// Uniform, with variance 2 / (fan in + fan out). The last axis is the fan out.
Initializer glorot();
/// Uniform, with variance 2 / fan in.
Initializer he();
/// Orthonormal rows or columns, whichever are fewer, times `gain`. The last axis gives the columns.
Initializer orthogonal(double gain = 1);

}  // namespace init
}  // namespace shardgrad
