#pragma once

#include <cstdint>
#include <span>

namespace shardgrad::detail {

/// out[i * width + j] = word j % 4 of `philox(key, rows[i], j / 4)`
void fill_random_words(std::uint64_t key, std::span<const std::int64_t> rows, std::size_t width,
                       std::uint32_t* out);

}  // namespace shardgrad::detail
