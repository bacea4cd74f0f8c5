#pragma once

#include <cstdint>
#include <utility>

namespace shardgrad {

/// How numbers that are float32 to a program are held or multiplied. A bfloat16 has the same range, and 8
/// significant bits in place of 24.
enum class Precision : std::uint8_t { float32, bf16 };

/// While it lives, this thread's `linear`, `matmul` and `batched_matmul` round float32 operands to that
/// precision, and so do their gradients. Sums and results stay float32.
class PrecisionScope {
 public:
  explicit PrecisionScope(Precision precision) : outer_(std::exchange(in_force(), precision)) {}
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;
  ~PrecisionScope() { in_force() = outer_; }

  static Precision current() { return in_force(); }

 private:
  // Not inline, or a plug-in would have a copy of its own.
  static Precision& in_force();

  Precision outer_;
};

}  // namespace shardgrad
