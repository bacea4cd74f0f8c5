#pragma once

// Making and comparing tensors in tests. These are plain functions, which compile far faster than matchers.

#include <cmath>
#include <functional>
#include <source_location>
#include <string>
#include <vector>

#include "shardgrad/core/kernels/target.h"
#include "shardgrad/core/random.h"
#include "shardgrad/core/tensor.h"
#include "support/harness.h"

namespace shardgrad::test {

using Numbers = std::vector<double>;
using Where = std::source_location;

inline Tensor floats(const Shape& shape, const Numbers& values, DType dtype = DType::float32) {
  return Tensor::of<double>(shape, values).cast(dtype);
}
inline Tensor ids(const std::vector<Index>& values) { return Tensor::of<Index>(values); }
inline Numbers numbers(const Tensor& tensor) { return tensor.cast(DType::float64).to_vector<double>(); }
inline std::string bits(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), static_cast<std::size_t>(tensor.byte_size())};
}

/// Uniform in (-1, 1), but for a share of zeros.
inline Tensor noise(const Shape& shape, std::uint64_t seed, double zeros = 0, DType dtype = DType::float32) {
  const Random random(seed);
  Numbers values(shape.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = zeros > 0 && random.uniform(i, 1) < zeros ? 0 : 2 * random.uniform(i) - 1;
  }
  return floats(shape, values, dtype);
}

inline void report(const Where& where, const std::string& message) {
  ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line())) << message;
}

/// The tolerance is relative for values above 1.
inline void expect_near(const Tensor& actual, const Shape& shape, const Numbers& expected,
                        double tolerance = 1e-6, const Where& where = Where::current()) {
  if (actual.shape() != shape || actual.size() != std::ssize(expected)) {
    return report(where, fmt::format("the shape is {}, not {} with {} values", to_string(actual.shape()),
                                     to_string(shape), expected.size()));
  }
  const Numbers values = numbers(actual);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!(std::abs(values[i] - expected[i]) <= tolerance * std::max(1.0, std::abs(expected[i])))) {
      return report(where,
                    fmt::format("value {} of {} is {}, not {}", i, to_string(shape), values[i], expected[i]));
    }
  }
}

inline void expect_near(const Tensor& actual, const Tensor& expected, double tolerance = 1e-6,
                        const Where& where = Where::current()) {
  expect_near(actual, expected.shape(), numbers(expected), tolerance, where);
}

inline void expect_same(const Tensor& actual, const Tensor& expected, const Where& where = Where::current()) {
  if (actual.shape() == expected.shape() && actual.dtype() == expected.dtype() &&
      bits(actual) == bits(expected))
    return;
  report(where, "the tensors are not the same to the bit");
  expect_near(actual, expected, 0, where);
}

/// `call` must throw an `Error` whose message holds all the words.
inline void expect_error(const std::vector<std::string>& words, const std::function<void()>& call,
                         const Where& where = Where::current()) {
  try {
    call();
    report(where, "nothing was thrown");
  } catch (const Error& error) {
    for (const std::string& word : words) {
      if (std::string_view(error.what()).find(word) == std::string_view::npos)
        report(where, fmt::format("'{}' is not in: {}", word, error.what()));
    }
  }
}

/// Runs `compute` on each instruction set that this CPU has. AVX2 and AVX-512 must give the same bits.
inline void on_each_target(const std::function<std::vector<Tensor>()>& compute,
                           const Where& where = Where::current()) {
  const std::string original = detail::current_target();
  std::vector<Tensor> first;
  for (const std::string& target : detail::available_targets()) {
    SCOPED_TRACE(target);
    detail::force_target(target);
    if (detail::current_target() != target) report(where, "the target was not forced");
    const std::vector<Tensor> results = compute();
    if (!detail::target_has_fma()) continue;
    if (first.empty()) first = results;
    for (std::size_t i = 0; i < results.size(); ++i) expect_same(results[i], first[i], where);
  }
  detail::force_target(original);
}

}  // namespace shardgrad::test
