#pragma once

// Lookups and updates outside a block step, where a rank's ids are a single block.

#include "shardgrad/dist/exchange/working_set.h"

namespace shardgrad::detail {

struct SingleBlock {
  Requests requests;
  WorkingSet rows;
};

/// Buffers for about `bytes` of rows. The store keeps them for the next call, unless they are large.
std::shared_ptr<SingleBlock> borrow_single_block(Context& context, Index bytes);

/// A collective: a column's rows for checked ids of a table that stores rows, as [ids, width].
Tensor fetch_rows(Table& table, const Tensor& ids, Access access, std::size_t column = 0);

}  // namespace shardgrad::detail
