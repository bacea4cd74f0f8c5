#include "shardgrad/core/error.h"
#include "shardgrad/dist/exchange/scatter.h"
#include "shardgrad/dist/table/dynamic_table.h"
#include "shardgrad/dist/variable.h"

namespace shardgrad {
namespace {

using detail::DynamicTable;

DynamicTable& dynamic(const DynamicVariable& variable) {
  return static_cast<DynamicTable&>(*variable.table());
}

// Each rank's keys that this one owns, with their positions there as offsets.
std::vector<detail::Entries> deliver_keys(const DynamicTable& table, const Tensor& keys) {
  Tensor checked;
  table.communicator().together([&] { checked = table.checked_ids(keys); });
  const Index count = checked.size();
  Tensor positions = Tensor::empty({count}, DType::int64);
  for (Index i = 0; i < count; ++i) positions.data<Index>()[i] = i;
  return deliver(table, {checked.reshaped({count}), positions, Tensor::empty({count, 0})});
}

}  // namespace

DynamicVariable::DynamicVariable(const AnyVariable& variable) : AnyVariable(variable) {
  if (!is_dynamic())
    fail("variable '{}' has the fixed shape {}, and is not dynamic", name(), to_string(shape()));
}

DType DynamicVariable::key_type() const { return table()->about.key_type; }

Index DynamicVariable::size() const {
  const auto call = table()->call("size");
  return table()->communicator().sum(table()->local_size());
}

DynamicVariable::Found DynamicVariable::lookup(const Tensor& keys) const {
  const auto call = table()->call("lookup");
  std::vector<std::vector<Index>> present, answers;
  const std::vector<detail::Entries> by_rank = deliver_keys(dynamic(*this), keys);
  table()->communicator().together([&] {
    for (const detail::Entries& asked : by_rank) {
      std::vector<Index>& positions = present.emplace_back();
      const std::vector<std::uint32_t> found = dynamic(*this).present(asked.ids.span<Index>());
      for (Index i = 0; i < asked.ids.size(); ++i) {
        if (found[i] != 0) positions.push_back(asked.offsets.data<Index>()[i]);
      }
    }
  });
  table()->communicator().all_to_all(present, answers);
  Found found{sparse_read(keys), std::vector<bool>(keys.size())};
  for (const std::vector<Index>& positions : answers) {
    for (const Index position : positions) found.exists[position] = true;
  }
  return found;
}

void DynamicVariable::erase(const Tensor& keys) const {
  const auto call = table()->call("erase");
  for (const detail::Entries& doomed : deliver_keys(dynamic(*this), keys))
    dynamic(*this).erase(doomed.ids.span<Index>());
}

void DynamicVariable::clear() const {
  const auto call = table()->call("clear");
  table()->communicator().together([&] { dynamic(*this).clear(); });
}

void DynamicVariable::export_rows(const std::function<void(const IndexedSlices&)>& visit,
                                  Index piece_rows) const {
  if (piece_rows < 1) fail("variable '{}': piece_rows must be at least 1, not {}", name(), piece_rows);
  table()->for_each_piece(
      {.order = detail::RowOrder::by_index, .piece_rows = piece_rows},
      [&](const detail::Piece& piece) { visit({piece.ids.cast(key_type()), piece.columns[0]}); });
}

}  // namespace shardgrad
