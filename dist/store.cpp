#include "shardgrad/dist/store.h"

#include <array>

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
  std::atomic<std::uint64_t> total = 0;
  table.for_each_piece({.on_threads = true}, [&](const detail::Piece& piece) {
    const std::byte* row = piece.columns[0].bytes();
    std::uint64_t sum = 0;
    for (const Index id : piece.ids.span<Index>())
      sum += detail::hash_bytes(std::exchange(row, row + row_bytes), row_bytes, name ^ detail::scramble(id));
    total += sum;
  });
  return total;
}

}  // namespace

VariableStore::VariableStore(const Communicator& communicator, const StoreOptions& options)
    : Scope(std::make_shared<detail::Store>()) {
  const detail::CallName call("VariableStore");
  detail::require_alike(communicator, "give a store different seeds or steps",
                        fmt::format("seed {} and step {}", options.seed, options.step));
  state()->context = std::make_shared<detail::Context>(
      detail::Context{.communicator = communicator,
                      .number = detail::next_number(communicator),
                      .random = Random(options.seed),
                      .stripes = static_cast<int>(communicator.max(options.threads.value_or(thread_count()))),
                      .step = options.step});
  state()->context->hops = detail::Hops::of(communicator, state()->context->stripes);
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

void VariableStore::set_creation_hooks(CreationHooks hooks) const { state()->hooks = std::move(hooks); }

void VariableStore::update(const std::function<void()>& work) const {
  state()->context->is_updating = true;
  work();
  state()->context->is_updating = false;
}

bool VariableStore::is_half_updated() const { return state()->context->is_updating; }

bool VariableStore::has_counted_next_step() const {
  return state()->context->counted_step == step() || state()->context->repeated_step == step();
}

void VariableStore::mark_next_step_counted() const { state()->context->repeated_step = step(); }

TableCounts& TableCounts::operator+=(const TableCounts& more) {
  keys += more.keys;
  admitted += more.admitted;
  evicted += more.evicted;
  memory_hits += more.memory_hits;
  disk_reads += more.disk_reads;
  return *this;
}

TableCounts VariableStore::table_counts() const {
  const detail::CallName call("table_counts", {}, state()->context->number);
  TableCounts mine;
  for (const auto& table : state()->tables) {
    if (!table->is_dynamic()) continue;
    mine += table->local_counts();
    mine.keys += table->local_size();
  }
  std::array sums{mine.keys, mine.admitted, mine.evicted, mine.memory_hits, mine.disk_reads};
  communicator().sum(sums);
  return {sums[0], sums[1], sums[2], sums[3], sums[4]};
}

Index VariableStore::saved_bytes(bool with_slots) const {
  const detail::CallName call("saved_bytes", {}, state()->context->number);
  Index bytes = 0;
  for (const auto& table : state()->tables) {
    if (table->is_replicated() && communicator().rank() != 0) continue;
    const std::size_t columns = with_slots ? 1 + table->slots().size() : 1;
    for (std::size_t c = 0; c < columns; ++c)
      bytes += table->local_size() * table->column_width(c) * size_of(table->about.dtype);
  }
  return communicator().sum(bytes);
}

std::string VariableStore::digest() const {
  const detail::CallName call("digest", {}, state()->context->number);
  std::uint64_t mine = 0, total = 0;
  communicator().together([&] {
    for (const auto& table : state()->tables) mine += local_digest(*table);
  });
  for (const std::vector<std::uint64_t>& part : communicator().all_gather(std::vector{mine}))
    total += part[0];
  return fmt::format("{:016x}", total);
}

}  // namespace shardgrad
