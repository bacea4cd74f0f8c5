#include "shardgrad/dist/variable.h"

#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/error.h"
#include "shardgrad/dist/comm/block_scope.h"
#include "shardgrad/dist/exchange/scatter.h"
#include "shardgrad/dist/table/fixed_table.h"

namespace shardgrad {
namespace {

using detail::FixedTable;
using detail::ScatterOp;

FixedTable& fixed(const Variable& variable) { return static_cast<FixedTable&>(*variable.table()); }

// Calls visit(shard, stored, start) for each shard of the storage that `variable` covers, where `stored`
// points at the shard's weights on a rank that holds them and `start` is its first row in `variable`.
template <class Visit>
void for_each_stored_shard(const Variable& variable, Visit visit) {
  const auto [table, offset] = fixed(variable).storage();
  const auto& storage = static_cast<FixedTable&>(*table);
  for (const FixedTable::Shard& shard : storage.shards()) {
    const Index start = shard.offset - offset;
    if (shard.rows == 0 || start < 0 || start >= fixed(variable).rows()) continue;
    visit(shard, storage.holds(shard) ? storage.column(0, 0).row(shard.local_offset) : nullptr, start);
  }
}

const Variable& assign_with(const Variable& variable, ScatterOp op, const Tensor& value) {
  const auto call = variable.table()->call(op == ScatterOp::add   ? "assign_add"
                                           : op == ScatterOp::sub ? "assign_sub"
                                                                  : "assign");
  const Communicator& communicator = fixed(variable).communicator();
  const bool scalar = value.shape().rank() == 0;
  communicator.together([&] {
    if (!value.defined() || value.dtype() != variable.dtype() ||
        (!scalar && value.shape() != variable.shape())) {
      fail("variable '{}' is {} {}, and cannot be assigned {} {}", variable.name(),
           to_string(variable.dtype()), to_string(variable.shape()), to_string(value.dtype()),
           to_string(value.shape()));
    }
  });
  const auto hash = static_cast<Index>(detail::hash_bytes(value.bytes(), value.byte_size()));
  if (communicator.min(hash) != communicator.max(hash))
    fail("variable '{}': ranks assign different values", variable.name());

  const Index width = fixed(variable).width();
  for_each_stored_shard(variable, [&](const FixedTable::Shard& shard, std::byte* stored, Index start) {
    if (stored == nullptr) return;
    const std::byte* from = value.bytes() + (scalar ? 0 : start * width * size_of(value.dtype()));
    detail::combine_values(op, value.dtype(), stored, from, shard.rows * width, scalar ? 0 : 1);
  });
  return variable;
}

detail::Entries batched_entries(const FixedTable& table, const IndexedSlices& slices) {
  const Shape &shape = table.about.shape, &indices = slices.indices.shape();
  const int axis = indices.rank() - 1;
  if (axis >= shape.rank() || indices.before(axis) != shape.before(axis) ||
      slices.values.shape() != indices + shape.from(axis + 1) || slices.values.dtype() != table.about.dtype) {
    fail("variable '{}' of {} {}: batch_scatter_update cannot take indices {} with values {} {}",
         table.about.name, to_string(table.about.dtype), to_string(shape), to_string(indices),
         to_string(slices.values.dtype()), to_string(slices.values.shape()));
  }
  const Tensor positions = table.checked_ids(slices.indices);
  const Index count = positions.size(), chunk = shape.from(axis + 1).size();
  detail::Entries entries{Tensor::empty({count}, DType::int64), Tensor::empty({count}, DType::int64),
                          slices.values.reshaped({count, chunk})};
  for (Index i = 0; i < count; ++i) {
    const Index position = positions.data<Index>()[i];
    if (position < 0 || position >= shape[axis]) {
      fail("variable '{}': index {} is outside axis {} of {}", table.about.name, position, axis,
           to_string(shape));
    }
    const Index element = (i / indices[axis] * shape[axis] + position) * chunk,
                width = std::max<Index>(1, table.width());
    entries.ids.data<Index>()[i] = element / width + table.containment().offset;
    entries.offsets.data<Index>()[i] = element % width;
  }
  return entries;
}

}  // namespace

Variable::Variable(const AnyVariable& variable) : AnyVariable(variable) {
  if (is_dynamic()) fail("variable '{}' is dynamic, not of fixed shape", name());
}

std::vector<Variable> Variable::shards() const {
  const FixedTable& whole = fixed(*this);
  if (!whole.is_split()) return {*this};
  std::vector<Variable> parts;
  for (const FixedTable::Shard& shard : whole.shards()) {
    detail::Table::Description about = whole.about;
    about.name = fmt::format("{}/part_{}", name(), parts.size());
    about.shape = shape().with(0, shard.rows);
    const FixedTable::Containment containment{std::static_pointer_cast<FixedTable>(table()), shard.offset};
    parts.emplace_back(AnyVariable(std::make_shared<FixedTable>(std::move(about), containment, shard.owner)));
  }
  return parts;
}

std::optional<Variable> Variable::container() const {
  const std::shared_ptr<FixedTable>& whole = fixed(*this).containment().container;
  return whole ? std::optional(Variable(AnyVariable(whole))) : std::nullopt;
}

Index Variable::offset() const { return fixed(*this).containment().offset; }

std::optional<int> Variable::owner() const {
  const std::vector<FixedTable::Shard>& parts = fixed(*this).shards();
  return is_replicated() || parts.size() > 1 ? std::nullopt : std::optional(parts.front().owner);
}

const Variable& Variable::assign(const Tensor& value) const {
  return assign_with(*this, ScatterOp::update, value);
}
const Variable& Variable::assign_add(const Tensor& value) const {
  return assign_with(*this, ScatterOp::add, value);
}
const Variable& Variable::assign_sub(const Tensor& value) const {
  return assign_with(*this, ScatterOp::sub, value);
}

void Variable::batch_scatter_update(const IndexedSlices& slices) const {
  detail::scatter(*table(), ScatterOp::update, [&] {
    return slices.indices.shape().rank() <= 1 ? entries_of(*table(), slices)
                                              : batched_entries(fixed(*this), slices);
  });
}

Tensor Variable::to_tensor() const {
  const auto call = table()->call("to_tensor");
  Tensor whole = Tensor::empty(shape(), dtype());
  const Index row_bytes = table()->width() * size_of(dtype());
  for_each_stored_shard(*this, [&](const FixedTable::Shard& shard, const std::byte* stored, Index start) {
    const std::span<std::byte> part(whole.bytes() + start * row_bytes, shard.rows * row_bytes);
    if (stored != nullptr) std::copy_n(stored, part.size(), part.data());
    if (!is_replicated()) table()->communicator().broadcast(part, shard.owner);
  });
  return whole;
}

Variable::operator Var() const {
  Tape* tape = Tape::current();
  // Outside a step the value may be kept, say as the best so far, and must not follow later updates.
  const bool is_view =
      is_replicated() && (tape != nullptr || detail::current_block != nullptr || !trainable());
  const Tensor value = is_view ? fixed(*this).weights().reshaped(shape()) : to_tensor();
  if (tape == nullptr || !trainable()) return value;
  const auto [storage, first] = table()->storage();
  const Tensor rows = is_replicated() ? Tensor() : detail::consecutive_ids(first, fixed(*this).rows());
  return detail::TapeAccess::watch(*tape, storage, name(), value, rows);
}

}  // namespace shardgrad
