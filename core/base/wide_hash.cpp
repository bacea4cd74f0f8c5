// XXH3 for long inputs. xxHash chooses its vector width when it is compiled, so on x86 this file alone is
// compiled for AVX2, and includes nothing that another could share.

#include "shardgrad/core/base/wide_hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace shardgrad::detail {

std::uint64_t hash_with_wide_vectors(const void* data, std::size_t size, std::uint64_t seed) {
  return XXH3_64bits_withSeed(data, size, seed);
}

}  // namespace shardgrad::detail
