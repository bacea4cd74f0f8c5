// The most float32 operations that one core does in a second: independent multiply-adds in registers.

#include <benchmark/benchmark.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace peak::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Returns the number of operations.
double multiply_add(float& value) {
  constexpr int kSums = 12, kRounds = 100'000;
  const hn::ScalableTag<float> d;
  const auto factor = hn::Set(d, value);
  hn::Vec<decltype(d)> sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = hn::Set(d, value + static_cast<float>(i));
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  for (const auto& sum : sums) value += hn::GetLane(sum);
  return 2.0 * kSums * kRounds * static_cast<double>(hn::Lanes(d));
}

}  // namespace peak::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peak {

HWY_EXPORT(multiply_add);

void one_core(benchmark::State& state) {
  double operations = 0;
  while (state.KeepRunning()) {
    float value = 0.5;
    operations += HWY_DYNAMIC_DISPATCH(multiply_add)(value);
  }
  state.counters["FLOP"] = {operations, benchmark::Counter::kIsRate};
}
BENCHMARK(one_core);

}  // namespace peak

BENCHMARK_MAIN();
#endif
