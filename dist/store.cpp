#include "shardgrad/dist/store.h"

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad {
namespace {

std::vector<AnyVariable> keep_if(std::vector<AnyVariable> variables, bool trainable) {
  std::erase_if(variables, [=](const AnyVariable& variable) { return variable.trainable() != trainable; });
  return variables;
}

// A sum of row hashes, so that neither order nor owner matters.
std::uint64_t local_digest(const detail::Table& table) {
  if (table.is_replicated() && table.communicator().rank() != 0) return 0;
  const std::uint64_t name = detail::hash_text(table.about.name);
  const Index row_bytes = table.width() * size_of(table.about.dtype);
  std::uint64_t sum = 0;
  table.for_each_piece(piece_rows_of(table), 1, detail::RowOrder::any, [&](const detail::Piece& piece) {
    const std::byte* row = piece.columns[0].bytes();
    for (const Index id : piece.ids.span<Index>()) {
      sum += detail::hash_bytes(std::exchange(row, row + row_bytes), row_bytes, name ^ detail::scramble(id));
    }
  });
  return sum;
}

}  // namespace

VariableStore::VariableStore(const Communicator& communicator, const StoreOptions& options)
    : Scope(std::make_shared<detail::Store>()) {
  state()->context = std::make_shared<detail::Context>(
      detail::Context{.communicator = communicator,
                      .random = Random(options.seed),
                      .stripes = static_cast<int>(communicator.max(thread_count()))});
  state()->default_partitioner = options.partitioner;
}

std::vector<AnyVariable> VariableStore::variables() const {
  return std::vector<AnyVariable>(state()->tables.begin(), state()->tables.end());
}
std::vector<AnyVariable> VariableStore::trainable_variables() const { return keep_if(variables(), true); }
std::vector<AnyVariable> VariableStore::frozen_variables() const { return keep_if(variables(), false); }

std::vector<Variable> VariableStore::shards() const {
  std::vector<Variable> all;
  for (const AnyVariable& variable : variables()) {
    if (!variable.is_dynamic()) std::ranges::copy(Variable(variable).shards(), std::back_inserter(all));
  }
  return all;
}

AnyVariable VariableStore::get(std::string_view name) const {
  for (const auto& table : state()->tables) {
    if (table->about.name == name) return AnyVariable(table);
  }
  for (const Variable& shard : shards()) {
    if (shard.name() == name) return shard;
  }
  fail("the store has no variable '{}'", name);
}

Index VariableStore::step() const { return state()->context->step; }
Mode VariableStore::mode() const { return state()->context->mode; }
void VariableStore::set_mode(Mode mode) const { state()->context->mode = mode; }

std::string VariableStore::digest() const {
  std::uint64_t mine = 0, total = 0;
  communicator().together([&] {
    for (const auto& table : state()->tables) mine += local_digest(*table);
  });
  for (const std::vector<std::uint64_t>& part : communicator().all_gather(std::vector{mine}))
    total += part[0];
  return fmt::format("{:016x}", total);
}

}  // namespace shardgrad
