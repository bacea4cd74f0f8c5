#pragma once

#if defined(__SSE__)
#include <xmmintrin.h>
#endif

namespace shardgrad::detail {

/// While it lives, this thread takes denormal numbers for zero. Only on x86, where they are slow.
class FlushDenormals {
 public:
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
#if defined(__SSE__)
  FlushDenormals() {
    if ((saved_mode_ & kFlush) != kFlush) _mm_setcsr(saved_mode_ | kFlush);
  }
  ~FlushDenormals() {
    if ((saved_mode_ & kFlush) != kFlush) _mm_setcsr(saved_mode_);
  }

 private:
  static constexpr unsigned kFlush = 0x8040;
  unsigned saved_mode_ = _mm_getcsr();
#else
  FlushDenormals() {}
  ~FlushDenormals() {}
#endif
};

}  // namespace shardgrad::detail
