#include "shardgrad/optim/optimizer.h"

#include <cmath>

#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/kernels/rows.h"
#include "shardgrad/dist/exchange/fetch.h"
#include "shardgrad/dist/exchange/scatter.h"
#include "shardgrad/dist/table/table.h"
#include "shardgrad/optim/step/updater.h"

namespace shardgrad {
namespace {

using detail::SourceGradient;
using detail::Table;

// Outside a block step, a rank's gradients are one block. `Access::read` creates no rows for them.
double apply_as_block(detail::Updater& updater, const std::vector<SourceGradient>& gradients,
                      detail::Access access, bool has_loss_on_tape = true) {
  const VariableStore& store = updater.store();
  const std::vector<Table*> tables = detail::distributed_tables(store);
  Index bytes = 0;
  for (const SourceGradient& gradient : gradients) bytes += gradient.values.byte_size();
  const auto block = detail::borrow_single_block(*store.state()->context, bytes);
  const auto for_each_table_gradient = [&](auto visit) {
    for (const SourceGradient& gradient : gradients) {
      const auto table = std::ranges::find(tables, gradient.source);
      if (table != tables.end() && updater.updates(**table)) visit(table - tables.begin(), gradient);
    }
  };

  const detail::Context& context = *store.state()->context;
  block->requests.begin(context, tables, context.communicator.size());
  for_each_table_gradient([&](std::size_t t, const SourceGradient& gradient) {
    block->requests.declare(0, *tables[t], gradient.indices);
  });
  block->requests.route();

  detail::WorkingSet& rows = block->rows;
  rows.pull(context, block->requests, access, detail::WorkingSet::kNoColumn);
  rows.zero_gradients(0);
  for_each_table_gradient([&](std::size_t t, const SourceGradient& gradient) {
    tables[t]->training.has_gradient = true;
    scatter_add_rows(rows.gradients(t), rows.places(0, t, gradient.indices).gradients,
                     gradient.values.bytes());
  });
  detail::ReplicatedGradients replicated(store, store.communicator().size());
  replicated.add(0, gradients);
  std::vector<Index> uses = updater.uses(rows, replicated, has_loss_on_tape);
  context.communicator.sum(uses);
  return updater.apply(rows, replicated, uses, detail::Norm::always);
}

void require_finished(const Tape& tape) {
  if (!detail::TapeAccess::finished(tape)) fail("the tape has no gradients yet: call backward first");
}

// What all ways to update check on each rank.
void begin_update(detail::Updater& updater) {
  if (updater.store().mode() == Mode::inference)
    fail(
        "the store is in inference mode, where new keys would not learn; call set_mode(Mode::training) "
        "first");
  updater.prepare();
}

// Two optimizers that take the same variable from one tape would each apply its gradient.
void require_unused(const detail::Updater& updater, const Tape& tape, const Table& table) {
  if (table.training.last_optimizer == updater.number() ||
      table.training.last_tape < detail::TapeAccess::serial(tape))
    return;
  fail(
      "another optimizer has updated variable '{}' since this tape was made; give each optimizer its own "
      "variables",
      table.about.name);
}

double apply_tape(detail::Updater& updater, const Tape& tape, bool has_loss_on_tape) {
  const std::vector<SourceGradient> gradients = detail::TapeAccess::source_gradients(tape);
  updater.store().communicator().together([&] {
    require_finished(tape);
    begin_update(updater);
    for (const auto& table : updater.store().state()->tables) {
      if (updater.updates(*table) && std::ranges::count(gradients, table.get(), &SourceGradient::source) > 0)
        require_unused(updater, tape, *table);
    }
  });
  try {
    return apply_as_block(updater, gradients, detail::Access::gradient, has_loss_on_tape);
  } catch (const NonFiniteError& error) {
    detail::fail_with_cause(error, detail::TapeAccess::cause(tape), updater.store().communicator());
  }
}

bool is_finite(const SourceGradient& gradient) {
  const Tensor& values = gradient.values;
  return with_floating("gradient", values.dtype(),
                       [&]<class T>() { return detail::all_finite(values.data<T>(), values.size()); });
}

OptimizerOptions with_checks(OptimizerOptions options) {
  for (const VariableGroup& group : options.groups) {
    if (!group.members) fail("a group of variables needs a filter for its members");
  }
  if (!options.schedule) return options;
  options.schedule = [schedule = options.schedule](Index steps_done) {
    const double factor = schedule(steps_done);
    if (!std::isfinite(factor) || factor < 0) {
      fail("the schedule gives a factor of {} in step {}; nothing was updated", factor, steps_done + 1);
    }
    return factor;
  };
  return options;
}

}  // namespace

VariableFilter named(std::string pattern) { return detail::NamePattern{std::move(pattern)}; }

Optimizer::Optimizer(const VariableStore& store, const Rule& rule, const OptimizerOptions& options)
    : updater_(std::make_shared<detail::Updater>(store, rule, with_checks(options))) {}

double Optimizer::minimize(Tape& tape, const Var& loss) {
  const detail::CallName call("Optimizer::minimize", {}, updater_->number());
  bool is_on_tape = false;
  updater_->store().communicator().together(
      [&] { is_on_tape = detail::TapeAccess::backward(tape, loss, 1); });
  return apply_tape(*updater_, tape, is_on_tape);
}

double Optimizer::apply(const Tape& tape) {
  const detail::CallName call("Optimizer::apply", {}, updater_->number());
  return apply_tape(*updater_, tape, true);
}

double Optimizer::apply(const std::vector<SparseGradient>& gradients) {
  const detail::CallName call("Optimizer::apply of slices", {}, updater_->number());
  std::vector<SourceGradient> checked;
  const VariableStore& store = updater_->store();
  store.communicator().together([&] {
    begin_update(*updater_);
    for (const auto& [variable, slices] : gradients) {
      if (!variable.trainable()) fail("variable '{}' is frozen, and takes no gradient", variable.name());
      if (variable.table()->about.context != store.state()->context)
        fail("variable '{}' is in another store", variable.name());
      if (!updater_->updates(*variable.table()->storage().table))
        fail("variable '{}' is not among the optimizer's variables", variable.name());
      const detail::Entries entries = entries_of(*variable.table(), slices);
      checked.push_back({variable.table()->storage().table, entries.ids, entries.values});
    }
  });
  // The updater will refuse these gradients, and must find no new rows left behind by them.
  const bool finite = store.communicator().min(std::ranges::all_of(checked, is_finite) ? 1 : 0) == 1;
  return apply_as_block(*updater_, checked, finite ? detail::Access::gradient : detail::Access::read);
}

void detail::fail_with_cause(const NonFiniteError& error, const std::string& cause,
                             const Communicator& world) {
  const auto knower = static_cast<int>(world.min(cause.empty() ? world.size() : world.rank()));
  if (knower == world.size()) throw error;
  fail<NonFiniteError>("{}; {}", error.what(), world.broadcast(cause, knower));
}

const std::map<std::string, double>& Optimizer::gradient_norms() const { return updater_->norms(); }
void Optimizer::measure_next_update() { updater_->measure_next(); }

Index Optimizer::steps() const { return updater_->steps(); }

IndexedSlices gradient_of(const Tape& tape, const AnyVariable& variable) {
  require_finished(tape);
  const Table& table = *variable.table();
  if (variable.table()->storage().table != &table)
    fail("gradient_of: ask for the container of shard '{}'", variable.name());
  std::vector<IndexedSlices> parts{
      {Tensor::empty({0}, DType::int64), Tensor::empty(Shape{0} + table.row_shape(), variable.dtype())}};
  for (const SourceGradient& gradient : detail::TapeAccess::source_gradients(tape)) {
    if (gradient.source != &table) continue;
    const Index rows = gradient.indices.defined() ? gradient.indices.size() : table.rows();
    parts.push_back({gradient.indices.defined() ? gradient.indices : detail::consecutive_ids(0, rows),
                     gradient.values.reshaped(Shape{rows} + table.row_shape())});
  }
  IndexedSlices sum = sum_duplicates(parts);
  if (variable.is_dynamic()) sum.indices = sum.indices.cast(DynamicVariable(variable).key_type());
  return sum;
}

}  // namespace shardgrad
