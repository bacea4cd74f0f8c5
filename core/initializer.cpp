#include "shardgrad/core/initializer.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "shardgrad/core/error.h"
#include "shardgrad/core/log.h"

namespace shardgrad {
namespace {

constexpr Index kLargeTensorBytes = Index{64} << 20;

Index row_width(const Shape& shape) { return shape.rank() == 0 ? 1 : shape.from(1).size(); }

void fill_uniform(const InitialRows& piece, double low, double high, Tensor& out) {
  Tensor words = Tensor::empty({out.size()}, DType::int32);
  const std::span<const std::int32_t> draws = words.span<std::int32_t>();
  piece.random.fill(piece.rows, {reinterpret_cast<std::uint32_t*>(words.bytes()), draws.size()});
  with_floating("uniform initializer", out.dtype(), [&]<class T>() {
    const auto middle = static_cast<T>((low + high) / 2);
    const auto scale = static_cast<T>((high - low) * 0x1p-32);
    std::transform(draws.begin(), draws.end(), out.data<T>(),
                   [=](std::int32_t draw) { return middle + scale * static_cast<T>(draw); });
  });
}

Initializer bounded_normal(double mean, double stddev, double bound) {
  if (!std::isfinite(mean + stddev) || stddev < 0) {
    fail("normal initializer: needs a finite mean and a stddev of 0 or more, not {} and {}", mean, stddev);
  }
  return Initializer([=](const InitialRows& piece, Tensor& out) {
    const Index width = row_width(piece.shape);
    with_floating("normal initializer", out.dtype(), [&]<class T>() {
      T* next = out.data<T>();
      for (const Index row : piece.rows) {
        for (Index column = 0; column < width; ++column) {
          double draw = piece.random.normal(row, column);
          for (Index retry = 1; std::abs(draw) > bound; ++retry) {
            draw = piece.random.normal(row, column + retry * width);
          }
          *next++ = static_cast<T>(mean + stddev * draw);
        }
      }
    });
  });
}

Initializer scaled_by_fans(bool with_fan_out) {
  return Initializer([=](const InitialRows& piece, Tensor& out) {
    const Shape& shape = piece.shape;
    // As in Keras, the axes before the last two count towards both fans.
    const Index fan_out =
        shape.rank() == 0 ? 1 : shape[-1] * (shape.rank() > 2 ? shape.before(-2).size() : 1);
    const Index fan_in = shape.rank() < 2 || shape[0] == Shape::kUnknown ? fan_out : shape.before(-1).size();
    const double limit = std::sqrt(6 / static_cast<double>(fan_in + (with_fan_out ? fan_out : 0)));
    fill_uniform(piece, -limit, limit, out);
  });
}

Initializer named(std::string_view name) {
  if (name == "zeros") return 0;
  if (name == "ones") return 1;
  if (name == "uniform") return init::uniform();
  if (name == "normal") return init::normal();
  if (name == "truncated_normal") return init::truncated_normal();
  if (name == "glorot") return init::glorot();
  if (name == "he") return init::he();
  if (name == "orthogonal") return init::orthogonal();
  fail(
      "unknown initializer '{}'; use zeros, ones, uniform, normal, truncated_normal, glorot, he or "
      "orthogonal",
      name);
}

void copy_from(const Tensor& values, const InitialRows& piece, Tensor& out) {
  const bool whole = values.shape() == piece.shape;
  if (values.shape().rank() == 0) {
    // A double cannot carry every int64, and `scalar` refuses what an integer type cannot hold.
    const Tensor value = values.dtype() == out.dtype() ? values : Tensor::scalar(values.item(), out.dtype());
    with_type(out.dtype(), [&]<class T>() { std::fill_n(out.data<T>(), out.size(), *value.data<T>()); });
    return;
  }
  if (!whole && (piece.shape.rank() == 0 || values.shape() != piece.shape.from(1))) {
    fail("an initial value of shape {} fits neither the shape {} nor one row of it",
         to_string(values.shape()), to_string(piece.shape));
  }
  const Index width = row_width(piece.shape);
  const Index row_bytes = width * size_of(values.dtype());
  Tensor rows = Tensor::empty(out.shape(), values.dtype());
  for (Index i = 0; i < std::ssize(piece.rows); ++i) {
    std::memcpy(rows.bytes() + i * row_bytes, values.bytes() + (whole ? piece.rows[i] : 0) * row_bytes,
                row_bytes);
  }
  std::memcpy(out.bytes(), rows.cast(out.dtype()).bytes(), out.byte_size());
}

}  // namespace

Initializer::Initializer(std::string_view name) : Initializer(named(name)) {}

Initializer::Initializer(const Tensor& values)
    : function_([values](const InitialRows& piece, Tensor& out) { copy_from(values, piece, out); }) {
  if (values.byte_size() > kLargeTensorBytes) {
    warn(fmt::format(
        "every rank holds the whole of an initial value of {} MB; an initializer function or a file "
        "would make only the rows that each rank owns",
        values.byte_size() >> 20));
  }
}

Initializer init::uniform(double low, double high) {
  if (!std::isfinite(high - low) || low > high) fail("uniform initializer: [{}, {}] is no range", low, high);
  return Initializer([=](const InitialRows& piece, Tensor& out) { fill_uniform(piece, low, high, out); });
}
Initializer init::normal(double mean, double stddev) { return bounded_normal(mean, stddev, HUGE_VAL); }
Initializer init::truncated_normal(double mean, double stddev) { return bounded_normal(mean, stddev, 2); }
// Gram-Schmidt on normal draws. A value depends on all rows, so each piece makes the whole matrix.
Initializer init::orthogonal(double gain) {
  return Initializer([gain](const InitialRows& piece, Tensor& out) {
    const Shape& shape = piece.shape;
    if (shape.rank() < 2 || shape[0] == Shape::kUnknown)
      fail("orthogonal initializer: needs a matrix of fixed shape, not {}", shape);
    const Index rows = shape.before(-1).size(), columns = shape[-1], length = std::max(rows, columns);
    Tensor whole = Tensor::empty(shape, DType::float64);
    std::vector<std::vector<double>> basis;
    for (Index v = 0; v < std::min(rows, columns); ++v) {
      std::vector<double> next(length);
      for (Index i = 0; i < length; ++i) next[i] = piece.random.normal(v, i);
      for (const std::vector<double>& earlier : basis) {
        const double along = std::inner_product(next.begin(), next.end(), earlier.begin(), 0.0);
        for (Index i = 0; i < length; ++i) next[i] -= along * earlier[i];
      }
      const double norm = std::sqrt(std::inner_product(next.begin(), next.end(), next.begin(), 0.0));
      for (Index i = 0; i < length; ++i)
        whole.data<double>()[rows < columns ? v * columns + i : i * columns + v] = gain * (next[i] /= norm);
      basis.push_back(std::move(next));
    }
    copy_from(whole, piece, out);
  });
}

Initializer init::glorot() { return scaled_by_fans(true); }
Initializer init::he() { return scaled_by_fans(false); }

}  // namespace shardgrad
