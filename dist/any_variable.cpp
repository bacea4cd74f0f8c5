#include "shardgrad/core/error.h"
#include "shardgrad/dist/exchange/fetch.h"
#include "shardgrad/dist/exchange/scatter.h"
#include "shardgrad/dist/table/table.h"
#include "shardgrad/dist/variable.h"

namespace shardgrad {
namespace {

using detail::ScatterOp;

void scatter_rows(detail::Table& table, ScatterOp op, const IndexedSlices& slices) {
  detail::scatter(table, op, [&] { return entries_of(table, slices); });
}

Tensor read_column(detail::Table& table, std::size_t column, const Tensor& ids, const Shape& row_shape) {
  const std::string function = column == 0 ? "sparse_read" : fmt::format("read_slot {}", column);
  const auto call = table.call(function);
  Tensor checked;
  table.communicator().together([&] { checked = table.storage_ids(ids); });
  return fetch_rows(*table.storage().table, checked, detail::Access::read, column)
      .reshaped(checked.shape() + row_shape);
}

}  // namespace

const std::string& AnyVariable::name() const { return table_->about.name; }
const Shape& AnyVariable::shape() const { return table_->about.shape; }
DType AnyVariable::dtype() const { return table_->about.dtype; }
bool AnyVariable::trainable() const { return table_->storage().table->about.trainable; }
bool AnyVariable::is_dynamic() const { return table_->is_dynamic(); }
bool AnyVariable::is_replicated() const { return table_->is_replicated(); }

void AnyVariable::freeze() const {
  detail::Table::Description& about = table_->storage().table->about;
  about.trainable = false;
  about.next_state = nullptr;
}

std::vector<std::string> AnyVariable::slot_names() const {
  std::vector<std::string> names;
  for (const detail::SlotColumn& slot : table_->storage().table->slots()) names.push_back(slot.name);
  return names;
}

Tensor AnyVariable::sparse_read(const Tensor& ids) const {
  return read_column(*table_, 0, ids, table_->row_shape());
}

Tensor AnyVariable::read_slot(std::string_view slot, const Tensor& ids) const {
  const detail::Table& storage = *table_->storage().table;
  const std::size_t column = storage.find_slot(slot);
  if (column == 0) fail("variable '{}' has no slot '{}'", name(), slot);
  return read_column(*table_, column, ids, {storage.column_width(column)});
}

void AnyVariable::scatter_add(const IndexedSlices& slices) const {
  scatter_rows(*table_, ScatterOp::add, slices);
}
void AnyVariable::scatter_sub(const IndexedSlices& slices) const {
  scatter_rows(*table_, ScatterOp::sub, slices);
}
void AnyVariable::scatter_mul(const IndexedSlices& slices) const {
  scatter_rows(*table_, ScatterOp::mul, slices);
}
void AnyVariable::scatter_div(const IndexedSlices& slices) const {
  scatter_rows(*table_, ScatterOp::div, slices);
}
void AnyVariable::scatter_min(const IndexedSlices& slices) const {
  scatter_rows(*table_, ScatterOp::min, slices);
}
void AnyVariable::scatter_max(const IndexedSlices& slices) const {
  scatter_rows(*table_, ScatterOp::max, slices);
}
void AnyVariable::scatter_update(const IndexedSlices& slices) const {
  scatter_rows(*table_, ScatterOp::update, slices);
}

}  // namespace shardgrad
