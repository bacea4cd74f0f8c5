#pragma once

#include <functional>

#include "shardgrad/core/rows/row_order.h"
#include "shardgrad/core/rows/row_store.h"

namespace shardgrad::detail {

using RowVisitor = std::function<void(const KeyIndex::Entry& entry, const std::byte* row)>;

/// Visits every row of a store. Its log on disk is read once, from start to end, in large pieces.
///
/// The log is in order of eviction, so for `by_index` its rows must be sorted. That takes at least
/// `sort_bytes` of memory, and beyond that a scratch file as large as they are. Without room for that file
/// they are read one by one.
void scan_store(const RowStore& store, RowOrder order, const RowVisitor& visit,
                Index sort_bytes = Index{16} << 20);

}  // namespace shardgrad::detail
