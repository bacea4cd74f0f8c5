#pragma once

namespace shardgrad::detail {

/// How many random accesses ahead to call `prefetch_far`.
constexpr int kFarAhead = 64;

/// Into the second-level cache only, which can wait for several times as many lines as the first. Always
/// inlined, since GCC drops a call whose only effect is a prefetch.
[[gnu::always_inline]] inline void prefetch_far(const void* address) { __builtin_prefetch(address, 0, 2); }

}  // namespace shardgrad::detail
