#pragma once

#include <cstddef>
#include <cstdint>

namespace shardgrad::detail {

/// `hash_bytes`, for an x86 CPU only if it has AVX2.
std::uint64_t hash_with_wide_vectors(const void* data, std::size_t size, std::uint64_t seed);

}  // namespace shardgrad::detail
