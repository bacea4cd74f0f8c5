#include "shardgrad/dist/exchange/fetch.h"

#include "shardgrad/core/kernels/rows.h"

namespace shardgrad::detail {

std::shared_ptr<SingleBlock> borrow_single_block(Context& context, Index bytes) {
  constexpr Index kMostKeptBytes = Index{32} << 20;
  if (bytes > kMostKeptBytes) return std::make_shared<SingleBlock>();
  if (!context.single_block) context.single_block = std::make_shared<SingleBlock>();
  return context.single_block;
}

Tensor fetch_rows(Table& table, const Tensor& ids, Access access, std::size_t column) {
  Tensor rows = Tensor::empty({ids.size(), table.column_width(column)}, table.about.dtype);
  // Threads may read a table together, and so cannot share buffers.
  const std::shared_ptr<SingleBlock> block =
      access == Access::read ? std::make_shared<SingleBlock>()
                             : borrow_single_block(*table.about.context, rows.byte_size());
  const Communicator& communicator = table.communicator();
  block->requests.begin(*table.about.context, {&table}, communicator.size());
  block->requests.declare(0, table, ids);
  communicator.together([&] { block->requests.route(); });
  block->rows.pull(*table.about.context, block->requests, access, column);
  gather_rows(block->rows.values(0), block->rows.places(0, 0, ids).values, rows.bytes());
  return rows;
}

}  // namespace shardgrad::detail
