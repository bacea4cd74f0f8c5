#pragma once

#include <cstdint>

#if defined(__SSE__)
#include <xmmintrin.h>
#endif

namespace shardgrad::detail {

/// While it lives, this thread takes denormal numbers for zero: x86 is slow on them, and arm64 must agree.
class FlushDenormals {
 public:
  FlushDenormals() {
    if ((saved_mode_ & kFlush) != kFlush) set_mode(saved_mode_ | kFlush);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() {
    if ((saved_mode_ & kFlush) != kFlush) set_mode(saved_mode_);
  }

 private:
#if defined(__SSE__)
  static constexpr std::uint64_t kFlush = 0x8040;
  static std::uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(std::uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlush = 1 << 24;
  static std::uint64_t mode() {
    std::uint64_t bits = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_mode(std::uint64_t bits) { __asm__ volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
  static constexpr std::uint64_t kFlush = 0;
  static std::uint64_t mode() { return 0; }
  static void set_mode(std::uint64_t /*bits*/) {}
#endif

  std::uint64_t saved_mode_ = mode();
};

}  // namespace shardgrad::detail
