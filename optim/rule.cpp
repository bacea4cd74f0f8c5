#include "shardgrad/optim/rule.h"

#include "shardgrad/core/kernels/rows.h"

namespace shardgrad {

void detail::update_whole(const RowBatch& batch, const std::function<void(MatrixUpdate&)>& update) {
  const auto copy_of = [](const RowView& view, RowNumbers rows) {
    Tensor values = Tensor::empty({std::ssize(rows), view.width}, view.dtype);
    gather_rows(view, rows, values.bytes());
    return values;
  };
  MatrixUpdate matrix{copy_of(batch.columns[0], batch.rows), copy_of(batch.gradients, batch.gradient_rows)};
  for (const RowView& slot : batch.columns.subspan(1)) matrix.slots.emplace_back(copy_of(slot, batch.rows));
  update(matrix);
  for (std::size_t c = 0; c < batch.columns.size(); ++c) {
    const Var& values = c == 0 ? matrix.weights : matrix.slots.at(c - 1);
    const Shape shape{std::ssize(batch.rows), batch.columns[c].width};
    if (values.shape() != shape || values.dtype() != batch.columns[c].dtype)
      fail("update_matrix: weights or a slot of shape {} have become {} {}", shape, to_string(values.dtype()),
           values.shape());
    store_rows(batch.columns[c], batch.rows, values.value().bytes());
  }
}

}  // namespace shardgrad
