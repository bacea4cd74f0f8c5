// Making variables: their names, their shards and where those go.

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/error.h"
#include "shardgrad/dist/store.h"
#include "shardgrad/dist/table/dynamic_table.h"
#include "shardgrad/dist/table/fixed_table.h"

namespace shardgrad {
namespace {

using detail::FixedTable;
using detail::Store;
using Shards = std::vector<FixedTable::Shard>;

std::string path_under(const std::string& path, std::string_view name) {
  return path.empty() ? std::string(name) : fmt::format("{}/{}", path, name);
}

// A checkpoint keeps these under each variable's name.
bool hides_in(const std::string& inner, const std::string& outer) {
  return inner.starts_with(outer) &&
         std::ranges::any_of(std::initializer_list<std::string_view>{"values", "keys", "slots", "state"},
                             [&](std::string_view part) {
                               return (inner + "/").starts_with(fmt::format("{}/{}/", outer, part));
                             });
}

// Such as "NAME/part_3" for NAME, whether or not it is split, so that names do not depend on partitioning.
bool names_a_shard(const std::string& inner, const std::string& outer) {
  if (!inner.starts_with(outer)) return false;
  const std::string prefix = outer + "/part_";
  return inner.size() > prefix.size() && inner.starts_with(prefix) &&
         inner.find_first_not_of("0123456789", prefix.size()) == std::string::npos;
}

// A collective, since ranks that disagree about a variable would read and write beyond each other's rows.
void require_agreement(const Store& store, const std::string& name, const std::string& description) {
  detail::require_alike(store.context->communicator, "make different variables",
                        fmt::format("'{}' {}", name, description));
}

// A collective. Replicas get the same updates, so they would stay apart for good.
void require_same_values(const detail::Table& table, const Tensor& values, std::string_view what) {
  const Communicator& communicator = table.communicator();
  if (communicator.size() == 1) return;
  const auto hash =
      static_cast<Index>(values.defined() ? detail::hash_bytes(values.bytes(), values.byte_size()) : 0);
  if (communicator.min(hash) != communicator.max(hash))
    fail("variable '{}': the ranks differ in its {}; give all the same, or use a built-in initializer",
         table.about.name, what);
}

std::string describe(const FixedTable& table) {
  std::string text = fmt::format("({} {} {}", table.about.trainable ? "trainable" : "frozen",
                                 to_string(table.about.dtype), to_string(table.about.shape));
  if (table.is_replicated()) return text + ", replicated)";
  text += ", rows@rank";
  for (const FixedTable::Shard& shard : table.shards())
    text += fmt::format(" {}@{}", shard.rows, shard.owner);
  return text + ")";
}

std::string describe(Index dim, const DynamicOptions& options) {
  const GrowthLimits& limits = options.limits;
  return fmt::format("({} {} [?, {}], {} keys, owner {}, min_count {}, ttl_steps {}, max_keys {} by {})",
                     options.trainable ? "trainable" : "frozen", to_string(options.dtype), dim,
                     to_string(options.key_type), options.owner ? std::to_string(*options.owner) : "none",
                     limits.min_count, limits.ttl_steps, limits.max_keys,
                     limits.eviction == Eviction::least_recent ? "age" : "count");
}

// `parts` are about to become its shards, and give up their names.
std::string free_name(const Store& store, const std::string& path, std::string_view name,
                      const std::vector<Variable>& parts) {
  const auto taken = [&](const std::string& candidate) {
    return std::ranges::any_of(store.tables,
                               [&](const auto& table) { return table->about.name == candidate; });
  };
  std::string full = path_under(path, name.empty() ? "variable" : name);
  for (int n = 1; name.empty() && taken(full); ++n) full = path_under(path, fmt::format("variable_{}", n));
  if (taken(full)) fail("variable '{}' exists already", full);
  const std::string padded = fmt::format("/{}/", full);
  if (padded.find("//") != std::string::npos || padded.find("/./") != std::string::npos) {
    fail("variable '{}': no part of a name may be empty or '.'", full);
  }
  for (const auto& table : store.tables) {
    if (hides_in(full, table->about.name) || hides_in(table->about.name, full)) {
      fail("variables '{}' and '{}' would collide in a checkpoint", full, table->about.name);
    }
    if (std::ranges::count(parts, table, &Variable::table) > 0) continue;
    if (names_a_shard(full, table->about.name) || names_a_shard(table->about.name, full)) {
      fail("variables '{}' and '{}' collide: one has the name of a shard of the other", full,
           table->about.name);
    }
  }
  return full;
}

std::string claim_name(const Store& store, const std::string& path, std::string_view name,
                       const std::vector<Variable>& parts = {}) {
  std::string full;
  store.context->communicator.together([&] { full = free_name(store, path, name, parts); });
  return full;
}

// Runs local work on every rank, and names the variable in any error.
void make_together(const Store& store, const std::string& name, const std::function<void()>& work) {
  store.context->communicator.together([&] {
    try {
      work();
    } catch (const detail::Stopped&) {
      throw;
    } catch (const InputError& error) {
      fail<InputError>("variable '{}': {}", name, error.what());
    } catch (const Error& error) {
      fail("variable '{}': {}", name, error.what());
    } catch (const std::bad_alloc&) {
      fail("variable '{}': out of memory", name);
    }
  });
}

Index shard_count(const Partitioner& partitioner, const Shape& shape, DType dtype) {
  if (shape.rank() == 0) return 1;
  const std::vector<Index> counts = partitioner(shape, dtype);
  if (counts.empty() || counts[0] < 1) fail("the partitioner gave {} shards", counts.empty() ? 0 : counts[0]);
  for (std::size_t axis = 1; axis < counts.size(); ++axis) {
    if (counts[axis] != 1)
      fail("the partitioner split axis {} in {}, but only axis 0 can be split", axis, counts[axis]);
  }
  return std::max<Index>(1, std::min(counts[0], shape[0]));
}

int take_owner(const Store& store, int& next_owner) {
  return std::exchange(next_owner, (next_owner + 1) % store.context->communicator.size());
}

Shards place(const Store& store, const Shape& shape, const VariableOptions& options, int& next_owner) {
  const Index rows = shape.rank() == 0 ? 1 : shape[0];
  if (options.colocate_with) {
    const auto& other = static_cast<const FixedTable&>(*options.colocate_with->table());
    if (other.about.context != store.context)
      fail("colocate_with '{}' is in another store", other.about.name);
    return {{0, rows, other.shards().front().owner}};
  }
  const Partitioner& partitioner = options.partitioner ? options.partitioner : store.default_partitioner;
  if (!partitioner) return {{0, rows, FixedTable::kEveryRank}};
  const Index count = shard_count(partitioner, shape, options.dtype);
  Shards shards;
  for (Index i = 0, offset = 0; i < count; offset += shards.back().rows, ++i) {
    shards.push_back({offset, rows / count + (i < rows % count ? 1 : 0), take_owner(store, next_owner)});
  }
  return shards;
}

Index local_rows(const Shards& shards, int rank) {
  Index rows = 0;
  for (const FixedTable::Shard& shard : shards)
    rows += shard.owner == rank || shard.owner == FixedTable::kEveryRank ? shard.rows : 0;
  return rows;
}

void check_shards(const Store& store, const std::vector<Variable>& shards) {
  if (shards.empty()) fail("it needs at least one shard");
  const Variable& first = shards.front();
  for (const Variable& shard : shards) {
    const auto& table = static_cast<const FixedTable&>(*shard.table());
    if (const auto& whole = table.containment().container)
      fail("shard '{}' already belongs to '{}'", shard.name(), whole->about.name);
    if (table.is_split()) fail("'{}' has shards itself", shard.name());
    if (table.about.context != store.context) fail("shard '{}' is in another store", shard.name());
    if (std::ranges::count(shards, shard.table(), &Variable::table) > 1)
      fail("shard '{}' is given twice", shard.name());
    if (!table.slots().empty())
      fail("shard '{}' has optimizer state; join shards before making an optimizer", shard.name());
    if (shard.shape().rank() == 0) fail("shard '{}' is a scalar", shard.name());
    if (shard.dtype() != first.dtype())
      fail("its shards mix {} and {}", to_string(first.dtype()), to_string(shard.dtype()));
    if (shard.trainable() != first.trainable()) fail("its shards mix trainable and frozen ones");
    if (shard.shape().from(1) != first.shape().from(1)) {
      fail("shards of shapes {} and {} differ past axis 0", to_string(first.shape()),
           to_string(shard.shape()));
    }
  }
}

bool restored(const Store& store, detail::Table& table) {
  return store.value_source && store.value_source(table);
}

}  // namespace

Scope Scope::operator/(std::string_view name) const {
  Scope inner = *this;
  inner.path_ = path_under(path_, name);
  return inner;
}

const Communicator& Scope::communicator() const { return store_->context->communicator; }

Variable Scope::variable(std::string_view name, const Shape& shape, const VariableOptions& options) const {
  const detail::CallName call("making a variable", {}, store_->context->number);
  const std::string full = claim_name(*store_, path_, name);
  int next_owner = store_->next_owner;
  std::shared_ptr<FixedTable> table;
  make_together(*store_, full, [&] {
    shape.size();  // throws for a negative extent
    const Shards shards = place(*store_, shape, options, next_owner);
    const detail::Table::Description about{
        store_->context,   full, shape, options.dtype, options.trainable && is_floating(options.dtype),
        options.constraint};
    if (store_->hooks.before_allocating) {
      const Index row_bytes = (shape.rank() == 0 ? 1 : shape.from(1).size()) * size_of(options.dtype);
      store_->hooks.before_allocating({shape, local_rows(shards, communicator().rank()) * row_bytes,
                                       shards.front().owner == FixedTable::kEveryRank, about.trainable});
    }
    table = std::make_shared<FixedTable>(about, shards, shards.size() > 1);
  });
  require_agreement(*store_, full, describe(*table));
  const CreationHooks& hooks = store_->hooks;
  if (hooks.initializes && (hooks.initializes_shards || table->is_replicated()) &&
      !restored(*store_, *table)) {
    make_together(*store_, full, [&] { table->initialize(options.initializer); });
    if (table->is_replicated()) require_same_values(*table, table->weights(), "initial values");
  }
  store_->next_owner = next_owner;
  return Variable(AnyVariable(store_->tables.emplace_back(table)));
}

Variable Scope::variable_from_shards(std::string_view name, const std::vector<Variable>& shards) const {
  const detail::CallName call("making a variable", {}, store_->context->number);
  const std::string full = claim_name(*store_, path_, name, shards);
  int next_owner = store_->next_owner;
  std::shared_ptr<FixedTable> whole;
  make_together(*store_, full, [&] {
    check_shards(*store_, shards);
    Shards placed;
    Index rows = 0;
    for (const Variable& shard : shards) {
      const std::optional<int> owner = shard.owner();
      placed.push_back({rows, shard.shape()[0], owner ? *owner : take_owner(*store_, next_owner)});
      rows += shard.shape()[0];
    }
    detail::Table::Description about = shards.front().table()->about;
    about.name = full;
    about.shape = about.shape.with(0, rows);
    whole = std::make_shared<FixedTable>(std::move(about), placed, true);
  });
  require_agreement(*store_, full, describe(*whole));
  const bool has_values = restored(*store_, *whole);
  for (std::size_t i = 0; i < shards.size(); ++i) {
    auto& part = static_cast<FixedTable&>(*shards[i].table());
    const FixedTable::Shard& shard = whole->shards()[i];
    if (!has_values && whole->holds(shard)) {
      std::copy_n(part.weights().bytes(), part.weights().byte_size(),
                  whole->column(0, 0).row(shard.local_offset));
    }
    part.become_shard(fmt::format("{}/part_{}", full, i), {whole, shard.offset}, shard.owner);
    std::erase(store_->tables, shards[i].table());
  }
  store_->next_owner = next_owner;
  return Variable(AnyVariable(store_->tables.emplace_back(whole)));
}

DynamicVariable Scope::dynamic_variable(std::string_view name, Index dim, const DynamicOptions& given) const {
  const detail::CallName call("making a variable", {}, store_->context->number);
  const std::string full = claim_name(*store_, path_, name);
  DynamicOptions options = given;
  if (store_->hooks.adjust_options) store_->hooks.adjust_options(full, options);
  std::shared_ptr<detail::DynamicTable> table;
  make_together(*store_, full, [&] {
    if (dim < 1) fail("dim must be at least 1, not {}", dim);
    if (options.initial_capacity < 0)
      fail("initial_capacity must not be negative, but is {}", options.initial_capacity);
    const detail::Table::Description about{.context = store_->context,
                                           .name = full,
                                           .shape = {Shape::kUnknown, dim},
                                           .dtype = options.dtype,
                                           .trainable = options.trainable,
                                           .constraint = options.constraint,
                                           .key_type = options.key_type,
                                           .default_row = options.default_row};
    table = std::make_shared<detail::DynamicTable>(about, options);
    // An initializer that does not fit should fail now, not at the first lookup.
    Tensor no_rows = Tensor::empty({0, dim}, options.dtype);
    options.initializer({table->about.shape, {}, Random()}, no_rows);
  });
  require_agreement(*store_, full, describe(dim, options));
  require_same_values(*table, options.default_row, "default row");
  restored(*store_, *table);
  return DynamicVariable(AnyVariable(store_->tables.emplace_back(table)));
}

}  // namespace shardgrad
