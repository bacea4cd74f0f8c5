#include "shardgrad/dist/lookup.h"

#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/core/kernels/rows.h"
#include "shardgrad/core/log.h"
#include "shardgrad/dist/comm/block_scope.h"
#include "shardgrad/dist/exchange/fetch.h"
#include "shardgrad/dist/table/fixed_table.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad {
namespace {

using detail::current_block;
using detail::Table;
using detail::TapeAccess;

constexpr std::string_view kOp = "embedding_lookup";

// A block's errors are agreed on by the step that runs it.
void check(const AnyVariable& variable, const std::function<void()>& checks) {
  if (current_block != nullptr) return checks();
  const auto call = variable.table()->call(kOp);
  variable.table()->communicator().together(checks);
}

Tensor checked_ids(const AnyVariable& variable, const Tensor& ids, const LookupOptions& options) {
  Tensor checked;
  check(variable, [&] {
    const Shape& shape = variable.shape();
    if (shape.rank() == 0) fail("variable '{}' is a scalar, and has no rows to look up", variable.name());
    if (options.max_norm && !(*options.max_norm > 0 && is_floating(variable.dtype()))) {
      fail("variable '{}': max_norm needs floating rows and a positive limit, not {}", variable.name(),
           *options.max_norm);
    }
    if (const std::optional<Columns>& part = options.columns;
        part && (shape.rank() != 2 || part->begin < 0 || part->begin >= part->end || part->end > shape[1])) {
      fail("variable '{}' of shape {} has no columns [{}, {})", variable.name(), to_string(shape),
           part->begin, part->end);
    }
    checked = variable.table()->storage_ids(ids);
  });
  return checked;
}

bool in_working_set(const AnyVariable& variable) {
  return current_block != nullptr && !variable.is_replicated();
}

// Reads the working set, and on the way back adds straight into the buffer that goes to the owners.
Var block_lookup(const Table& table, const Tensor& ids, const std::optional<Columns>& columns, bool summed) {
  if (current_block->working_set == nullptr)
    fail("variable '{}' was looked up in declare(), before its rows are fetched", table.about.name);
  detail::WorkingSet& set = *current_block->working_set;
  const std::size_t number = set.number_of(table);
  const detail::WorkingSet::Places places = set.places(current_block->block, number, ids);
  const auto narrowed = [&](detail::RowView view) {
    if (!columns) return view;
    return detail::RowView{view.base + columns->begin * size_of(view.dtype), view.stride,
                           columns->end - columns->begin, view.dtype};
  };
  const detail::RowView values = narrowed(set.values(number));
  const Index group = summed ? ids.shape()[-1] : 1;
  Tensor rows = Tensor::empty(
      (summed ? ids.shape().before(-1) : ids.shape()) + (columns ? Shape{values.width} : table.row_shape()),
      values.dtype);
  if (summed) {
    gather_sums(values, places.values, group, rows.bytes());
  } else {
    gather_rows(values, places.values, rows.bytes());
  }
  Tape* tape = Tape::current();
  if (tape == nullptr || !table.about.trainable) return rows;
  return record(kOp, rows,
                {TapeAccess::placeholder(*tape, table.about.name, table.about.shape, table.about.dtype)},
                [&table, places, group, gradients = narrowed(set.gradients(number))](const Tensor& upstream,
                                                                                     const InputGradients&) {
                  table.training.has_gradient.store(true, std::memory_order_relaxed);
                  scatter_add_sums(gradients, places.gradients, group, upstream.bytes());
                });
}

// The stored rows of `distinct`, on the tape. `all` holds them with their repeats, which admission counts.
Var distinct_rows(const AnyVariable& variable, const Tensor& distinct, const Tensor& all,
                  detail::RowNumbers numbers) {
  Table& table = *variable.table()->storage().table;
  Tape* tape = Tape::current();
  if (in_working_set(variable)) {
    Var rows = block_lookup(table, distinct, {}, false);
    if (tape != nullptr) TapeAccess::keep_gradient(*tape, rows);
    return rows;
  }
  const auto call = table.call(kOp);
  const Index rows_before = table.local_size();
  const auto access =
      table.about.context->mode == Mode::training ? detail::Access::train : detail::Access::read;
  Tensor rows;
  if (variable.is_replicated()) {
    rows = gather(static_cast<detail::FixedTable&>(table).weights(), distinct).value();
  } else if (table.counts_occurrences()) {
    Tensor first_places = Tensor::empty({distinct.size()}, DType::int64);
    for (Index i = all.size() - 1; i >= 0; --i) first_places.data<Index>()[numbers[i]] = i;
    rows = gather(fetch_rows(table, all, access), first_places).value();
  } else {
    rows = fetch_rows(table, distinct, access);
  }
  if (tape == nullptr && table.local_size() > rows_before &&
      !std::exchange(table.training.has_grown_off_tape, true)) {
    warn(
        fmt::format("variable '{}': a lookup without a tape has created rows, since the store is in training "
                    "mode; if it only evaluates, call set_mode(Mode::inference) first",
                    table.about.name));
  }
  rows = rows.reshaped(Shape{distinct.size()} + table.row_shape());
  if (tape == nullptr || !table.about.trainable) return rows;
  return TapeAccess::watch(*tape, &table, variable.name(), rows, distinct);
}

TrainableLookup general_lookup(const AnyVariable& variable, const Tensor& ids, const LookupOptions& options) {
  detail::Deduplicator deduplicator;
  deduplicator.reset(ids.size());
  std::vector<std::uint32_t> numbers(ids.size());
  deduplicator.add(ids.span<Index>(), numbers.data());
  const Tensor distinct = Tensor::of(std::vector(deduplicator.keys().begin(), deduplicator.keys().end()));

  const Var rows = distinct_rows(variable, distinct, ids, numbers);
  Var shown = options.columns ? slice(rows, 1, options.columns->begin, options.columns->end) : rows;
  if (options.max_norm) shown = clip_rows_by_norm(shown, *options.max_norm);
  return {detail::gather_checked(kOp, shown, std::move(numbers), ids.shape()), variable, distinct, rows};
}

DType id_type(const AnyVariable& variable) {
  return variable.is_dynamic() ? DynamicVariable(variable).key_type() : DType::int64;
}

void check_bags(const AnyVariable& variable, const Ragged& bags, const BagOptions& options) {
  check(variable, [&] {
    const std::string what = fmt::format("variable '{}'", variable.name());
    detail::check_bags(what, bags.splits, variable.table()->checked_ids(bags.ids).size(), options.weights,
                       variable.dtype());
    if (!is_floating(variable.dtype())) detail::fail_not_floating(what, variable.dtype());
  });
}

}  // namespace

Var embedding_lookup(const AnyVariable& variable, const Tensor& ids, const LookupOptions& options) {
  const Tensor checked = checked_ids(variable, ids, options);
  if (!in_working_set(variable) || options.max_norm) return general_lookup(variable, checked, options).output;
  return block_lookup(*variable.table()->storage().table, checked, options.columns, false);
}

Var embedding_lookup_sum(const AnyVariable& variable, const Tensor& ids, const LookupOptions& options) {
  const int last = ids.shape().rank() - 1;
  check(variable, [&] {
    if (last < 0) fail("variable '{}': embedding_lookup_sum needs ids with an axis", variable.name());
  });
  if (!in_working_set(variable) || options.max_norm || ids.size() == 0 || !is_floating(variable.dtype())) {
    return sum(embedding_lookup(variable, ids, options), {last});
  }
  return block_lookup(*variable.table()->storage().table, checked_ids(variable, ids, options),
                      options.columns, true);
}

TrainableLookup embedding_lookup_trainable(const AnyVariable& variable, const Tensor& ids,
                                           const LookupOptions& options) {
  TrainableLookup lookup = general_lookup(variable, checked_ids(variable, ids, options), options);
  const Tensor offset = Tensor::of<Index>({}, {variable.table()->storage().offset});
  lookup.ids = (Var(lookup.ids) - offset).value().cast(id_type(variable));
  return lookup;
}

Var embedding_lookup_sparse(const AnyVariable& variable, const Ragged& bags, const BagOptions& options) {
  check_bags(variable, bags, options);
  const Tensor ids = bags.ids.defined() ? bags.ids.reshaped({bags.ids.size()}) : Tensor();
  return pool_bags(embedding_lookup(variable, ids, {options.max_norm, options.columns}), bags.splits,
                   options.weights, options.combiner);
}

Var safe_embedding_lookup_sparse(const AnyVariable& variable, const Ragged& bags, const BagOptions& options,
                                 std::optional<Index> default_id) {
  check_bags(variable, bags, options);
  check(variable, [&] {
    if (!default_id) return;
    const Tensor id = Tensor::of<Index>({*default_id}).cast(id_type(variable));
    if (*id.cast(DType::int64).data<Index>() != *default_id) {
      fail("variable '{}': default_id {} is not an int32", variable.name(), *default_id);
    }
    variable.table()->storage_ids(id);  // throws outside a fixed variable, even if no bag is empty
  });
  const std::vector<Index> ids = variable.table()->checked_ids(bags.ids).to_vector<Index>();
  const bool weighted = options.weights.defined();
  const std::vector<double> weights =
      weighted ? options.weights.value().cast(DType::float64).to_vector<double>() : std::vector<double>();

  Ragged kept;
  std::vector<Index> kept_ids, kept_entries;
  for (Index bag = 0; bag < bags.bags(); ++bag) {
    for (Index entry = bags.splits[bag]; entry < bags.splits[bag + 1]; ++entry) {
      if (ids[entry] < 0 && !variable.is_dynamic()) continue;
      if (weighted && options.combiner != Combiner::sum && weights[entry] <= 0) continue;
      kept_ids.push_back(ids[entry]);
      kept_entries.push_back(entry);
    }
    if (default_id && std::ssize(kept_ids) == kept.splits.back()) {
      kept_ids.push_back(*default_id);
      kept_entries.push_back(std::ssize(ids));  // the weight of 1 that is appended below
    }
    kept.splits.push_back(std::ssize(kept_ids));
  }
  kept.ids = Tensor::of(kept_ids).cast(id_type(variable));
  BagOptions pruned = options;
  if (weighted)
    pruned.weights = gather(concat({options.weights, Tensor::full({1}, 1, variable.dtype())}, 0),
                            Tensor::of(kept_entries));
  return embedding_lookup_sparse(variable, kept, pruned);
}

void Declaration::add(const AnyVariable& variable, const Tensor& ids) const {
  if (variable.is_replicated()) return;
  requests_->declare(block_, *variable.table()->storage().table, variable.table()->storage_ids(ids));
}

void Declaration::add(const AnyVariable& variable, const Ragged& bags) const {
  if (variable.is_dynamic()) return add(variable, bags.ids);
  std::vector<Index> ids = variable.table()->checked_ids(bags.ids).to_vector<Index>();
  add(variable, std::erase_if(ids, [](Index id) { return id < 0; }) == 0 ? bags.ids : Tensor::of(ids));
}

}  // namespace shardgrad
