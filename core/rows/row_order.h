#pragma once

#include <cstdint>

namespace shardgrad::detail {

/// The order in which a table's rows are wanted. Any order is cheaper where rows are on disk.
enum class RowOrder : std::uint8_t { by_index, any };

}  // namespace shardgrad::detail
