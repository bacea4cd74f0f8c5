#include "shardgrad/core/base/hash.h"

#include "shardgrad/core/base/wide_hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace shardgrad::detail {

std::uint64_t hash_bytes(const void* data, std::size_t size, std::uint64_t seed) {
#if defined(__x86_64__)
  if (size > XXH3_MIDSIZE_MAX && __builtin_cpu_supports("avx2"))
    return hash_with_wide_vectors(data, size, seed);
#endif
  return XXH3_64bits_withSeed(data, size, seed);
}

}  // namespace shardgrad::detail
