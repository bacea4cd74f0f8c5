#include "shardgrad/optim/step/updater.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include <fnmatch.h>

#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/kernels/rows.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/comm/wire.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {
namespace {

constexpr Index kDenseValuesPerTask = 32768;

bool finite(const RowView& view, Index rows) {
  return with_floating("gradient", view.dtype,
                       [&]<class T>() { return all_finite(view.row_as<T>(0), rows * view.width); });
}

// A collective: the sum of the gradients that lookups left on a replicated table, in block order.
IndexedSlices gather_slices(const Table& table, const ReplicatedGradients& replicated) {
  Bytes mine;
  for (const IndexedSlices& slices : replicated.slices_of(table)) {
    append_tensor(mine, slices.indices);
    append_tensor(mine, slices.values);
  }
  const std::vector<Tensor> tensors = read_tensors(table.communicator().all_gather(std::move(mine)));
  std::vector<IndexedSlices> parts;
  for (std::size_t i = 0; i < tensors.size(); i += 2) parts.push_back({tensors[i], tensors[i + 1]});
  return sum_duplicates(parts);
}

RowNumbers as_row_numbers(const Tensor& int32_rows) {
  return {reinterpret_cast<const std::uint32_t*>(int32_rows.bytes()),
          static_cast<std::size_t>(int32_rows.size())};
}

void add_slices(const IndexedSlices& slices, const RowView& whole) {
  const Tensor rows = slices.indices.cast(DType::int32);
  scatter_add_rows(whole, as_row_numbers(rows), slices.values.bytes());
}

void constrain(const Table& table, const RowView& weights, RowNumbers rows) {
  Tensor values = Tensor::empty({std::ssize(rows), weights.width}, weights.dtype);
  gather_rows(weights, rows, values.bytes());
  table.about.constraint(values);
  if (values.dtype() != weights.dtype || values.size() != std::ssize(rows) * weights.width) {
    fail("variable '{}': its constraint changed the shape or type of the rows", table.about.name);
  }
  store_rows(weights, rows, values.bytes());
}

// A rule works on a float32 copy of 16-bit rows. Most steps are smaller than the gap between two such
// numbers, so rounding goes up or down at random, with the odds that keep the mean.
void update_widened(const Table& table, const RowBatch& batch, std::span<const Index> ids,
                    const std::function<void(const RowBatch&)>& apply) {
  const Index count = std::ssize(batch.rows);
  std::vector<Tensor> copies;
  std::vector<RowView> views;
  for (const RowView& column : batch.columns) {
    gather_rows(column, batch.rows, copies.emplace_back(Tensor::empty({count, column.width})).bytes());
    views.push_back(rows_of(copies.back()));
  }
  std::vector<std::uint32_t> counting(count);
  std::iota(counting.begin(), counting.end(), 0);
  apply({views, counting, batch.gradients, batch.gradient_rows});

  const Context& context = *table.about.context;
  std::vector<std::uint32_t> noise(count * ((table.width() + 1) / 2));
  context.random.fork("rounding").fork(table.about.name).fork(context.step).fill(ids, noise);
  store_rows_at_random(batch.columns[0], batch.rows, copies[0].data<float>(), noise.data());
  for (std::size_t c = 1; c < copies.size(); ++c) store_rows(batch.columns[c], batch.rows, copies[c].bytes());
}

// An optimizer that is made again, or in a resumed program, goes on with the same slots and so with the same
// count.
std::string kind_of(const Rule& rule, const VariableFilter& variables) {
  std::string kind;
  for (const Slot& slot : rule.slots()) kind += slot.name + " ";
  const auto* name = variables.target<NamePattern>();
  return kind + "of " + (name != nullptr ? name->pattern : "*");
}

}  // namespace

bool NamePattern::operator()(const AnyVariable& variable) const {
  return fnmatch(pattern.c_str(), variable.name().c_str(), 0) == 0;
}

Updater::Updater(VariableStore store, Rule rule, OptimizerOptions options)
    : store_(std::move(store)),
      options_(std::move(options)),
      number_(next_number(store_.communicator())),
      counter_(store_.state()->context, kind_of(rule, options_.variables)) {
  options_.groups.push_back({[](const AnyVariable&) { return true; }, std::move(rule), options_.l2});
  if (!(options_.clip_norm >= 0)) fail("clip_norm must not be negative, but is {}", options_.clip_norm);
  for (const VariableGroup& group : options_.groups) {
    if (!(group.rule.rate() >= 0 && std::isfinite(group.rule.rate()) && group.l2 >= 0)) {
      fail("a rate and an L2 weight must be finite and not negative, but are {} and {}", group.rule.rate(),
           group.l2);
    }
  }
  store_.communicator().together([&] { prepare(); });
}

void Updater::prepare() {
  plans_.clear();
  for (const auto& table : store_.state()->tables) {
    if (!table->about.trainable || (options_.variables && !options_.variables(AnyVariable(table)))) continue;
    Plan& plan = plans_.emplace_back(Plan{table.get(), 0, {0}});
    while (!options_.groups[plan.group].members(AnyVariable(table))) ++plan.group;
    if (takes_whole(*table) && !table->is_replicated())
      fail("variable '{}' is spread over the ranks, so a rule with update_matrix cannot take it",
           table->about.name);
    for (const Slot& slot : options_.groups[plan.group].rule.slots()) {
      plan.columns.push_back(
          table->ensure_slot({slot.name, slot.per_row ? 1 : table->width(), slot.initial}));
    }
    const Index rows = table->is_replicated() ? table->rows() : 0;
    while (std::ssize(counting_) < rows) counting_.push_back(counting_.size());
  }
}

const Updater::Plan* Updater::plan_of(const Table& table) const {
  const auto plan = std::ranges::find(plans_, &table, &Plan::table);
  return plan == plans_.end() ? nullptr : &*plan;
}

std::vector<Index> Updater::uses(const WorkingSet& set, const ReplicatedGradients& replicated,
                                 bool has_loss_on_tape) {
  std::vector<Index> counts = replicated.uses();
  for (const Table* table : set.tables())
    counts.push_back(table->training.has_gradient.exchange(false) ? 1 : 0);
  prepare();
  rate_factor_ = options_.schedule ? options_.schedule(steps()) : 1;
  std::vector<double> settings = {rate_factor_, options_.clip_norm};
  for (const Plan& plan : plans_) {
    const VariableGroup& group = options_.groups[plan.group];
    settings.insert(settings.end(),
                    {group.rule.rate(), group.l2, static_cast<double>(hash_text(plan.table->about.name))});
  }
  plan_hash_ = static_cast<Index>(hash_bytes(settings.data(), settings.size() * sizeof(double)) >> 32);
  counts.insert(counts.end(), {plan_hash_, has_loss_on_tape ? 1 : 0});
  return counts;
}

void Updater::report_unused() const {
  const auto report_if_empty = [&](const VariableFilter& filter, const std::string& what) {
    if (!filter || std::ranges::any_of(store_.variables(), filter)) return;
    const auto* name = filter.target<NamePattern>();
    warn(fmt::format("no variable matches {}{}, which therefore does nothing", what,
                     name != nullptr ? fmt::format(" (named '{}')", name->pattern) : ""));
  };
  report_if_empty(options_.variables, "the optimizer");
  for (std::size_t g = 0; g + 1 < options_.groups.size(); ++g)
    report_if_empty(options_.groups[g].members, "a rule");
  std::vector<std::string> names;
  for (const Plan& plan : plans_) {
    if (!plan.has_gradient && plan.table->width() > 0 && plan.table->rows() != 0)
      names.push_back(quote(plan.table->about.name));
  }
  if (names.empty()) return;
  warn(
      fmt::format("the first step's loss does not depend on the trainable variable(s) {}. If they should "
                  "learn, keep them as Variable and not as Var, and use them under the tape; if not, freeze "
                  "them or give the optimizer its variables",
                  joined(names, ", ")));
}

void Updater::count_step() const {
  for (const Plan& plan : plans_) {
    if (!plan.has_gradient) continue;
    plan.table->training.last_optimizer = number_;
    plan.table->training.last_tape = TapeAccess::last_serial();
  }
  counter_.count();
}

void Updater::add_dense_work(Table& table, std::byte* gradient) {
  const Index rows = table.rows(), width = table.width();
  const RowView all{gradient, width, width, table.about.dtype};
  const Index step = takes_whole(table) ? rows : kDenseValuesPerTask / std::max<Index>(width, 1) + 1;
  for (Index first = 0; first < rows; first += step) {
    const Index count = std::min(step, rows - first);
    work_.push_back({&table,
                     0,
                     RowNumbers(counting_).subspan(first, count),
                     {all.row(first), width, width, all.dtype},
                     RowNumbers(counting_).first(count)});
  }
}

void Updater::add_sparse_work(Table& table, const IndexedSlices& gradient) {
  held_.push_back(gradient.values);
  const RowNumbers rows = as_row_numbers(held_.emplace_back(gradient.indices.cast(DType::int32)));
  work_.push_back({&table, 0, rows, rows_of(gradient.values), RowNumbers(counting_).first(rows.size())});
}

// The gradients of distributed tables travel in the same exchanges.
void Updater::sum_replicated(WorkingSet& set, const ReplicatedGradients& replicated,
                             std::span<const Index> uses) {
  const std::vector<Table*>& tables = replicated.tables();
  const auto is_used_whole = [&](std::size_t t) { return uses[2 * t] > 0 && updates(*tables[t]); };
  const auto is_looked_up = [&](std::size_t t) { return uses[2 * t + 1] > 0 && updates(*tables[t]); };
  std::vector<TreeSum::Term> terms;
  for (std::size_t t = 0; t < tables.size(); ++t) {
    const Table::Description& about = tables[t]->about;
    terms.push_back({is_used_whole(t) ? about.shape.size() : 0, about.dtype});
  }

  tree_.add(store_.state()->context->hops, replicated.whole(), std::move(terms),
            std::bind_front(&WorkingSet::plan_push, &set));

  for (std::size_t t = 0; t < tables.size(); ++t) {
    Table& table = *tables[t];
    const IndexedSlices slices = is_looked_up(t) ? gather_slices(table, replicated) : IndexedSlices();
    if (is_used_whole(t)) {
      if (is_looked_up(t))
        add_slices(slices, {tree_.total(t), table.width(), table.width(), table.about.dtype});
      add_dense_work(table, tree_.total(t));
    } else if (is_looked_up(t) && takes_whole(table)) {
      add_slices(slices, rows_of(held_.emplace_back(Tensor::zeros(table.about.shape, table.about.dtype))));
      add_dense_work(table, held_.back().bytes());
    } else if (is_looked_up(t)) {
      add_sparse_work(table, slices);
    }
  }
}

void Updater::require_finite() const {
  Index first = std::ssize(plans_);
  for (const Work& work : work_) {
    if (!work.finite) first = std::min(first, plan_of(*work.table) - plans_.data());
  }
  first = store_.communicator().min(first);
  if (first == std::ssize(plans_)) return;
  fail<NonFiniteError>("the gradient of variable '{}' is not finite in step {}; nothing was updated",
                       plans_[first].table->about.name, store_.step() + 1);
}

// Row by row into an exact sum, since which rows lie together depends on ranks and threads.
double Updater::norm() {
  std::vector<ExactSum> sums(work_.size());
  parallel_for(std::ssize(work_), [&](Index i) {
    const Work& work = work_[i];
    if (work.table->is_replicated() && store_.communicator().rank() != 0) return;
    with_floating("gradient", work.gradients.dtype, [&]<class T>() {
      for (const std::uint32_t number : work.gradient_rows) {
        const T* row = work.gradients.row_as<T>(number);
        sums[i].add(std::accumulate(row, row + work.gradients.width, 0.0,
                                    [](double sum, double x) { return sum + x * x; }));
      }
    });
  });
  std::vector<ExactSum> by_plan(plans_.size());
  for (std::size_t i = 0; i < work_.size(); ++i)
    by_plan[plan_of(*work_[i].table) - plans_.data()].add(sums[i]);
  std::vector<Index> words;
  for (ExactSum& sum : by_plan) std::ranges::copy(sum.words(), std::back_inserter(words));
  store_.communicator().sum(words);
  ExactSum total;
  for (std::size_t p = 0; p < plans_.size(); ++p) {
    const std::span<Index> own = by_plan[p].words();
    std::copy_n(&words[p * own.size()], own.size(), own.begin());
    total.add(by_plan[p]);
    norms_[plans_[p].table->about.name] = std::sqrt(by_plan[p].value());
  }
  return std::sqrt(total.value());
}

void Updater::update(const Work& work, double scale, Index step) const {
  if (work.rows.empty()) return;
  const Plan& plan = *plan_of(*work.table);
  const VariableGroup& group = options_.groups[plan.group];
  std::vector<RowView> columns;
  columns.reserve(plan.columns.size());
  for (const std::size_t column : plan.columns) columns.push_back(work.table->column(work.stripe, column));
  const auto apply = [&](const RowBatch& batch) {
    if (scale != 1 || group.l2 != 0) adjust_gradients(batch, scale, group.l2);
    group.rule.apply({group.rule.rate() * rate_factor_, step}, batch);
    if (work.table->about.constraint) constrain(*work.table, batch.columns[0], batch.rows);
  };
  // In slices, so that rows are still in cache for the second and third pass.
  const std::size_t slice = group.rule.takes_matrices() ? work.rows.size() : columns[0].is_bf16 ? 256 : 1024;
  for (std::size_t first = 0; first < work.rows.size(); first += slice) {
    const std::size_t count = std::min(slice, work.rows.size() - first);
    const RowBatch batch{columns, work.rows.subspan(first, count), work.gradients,
                         work.gradient_rows.subspan(first, count)};
    if (columns[0].is_bf16) {
      update_widened(*work.table, batch, work.ids.subspan(first, count), apply);
    } else {
      apply(batch);
    }
  }
}

double Updater::apply(WorkingSet& set, const ReplicatedGradients& replicated, std::span<const Index> uses,
                      Norm wanted) {
  const PhaseTimer reducing(Phase::reduce);
  if (uses[uses.size() - 2] != plan_hash_ * store_.communicator().size())
    fail(
        "the ranks differ in the optimizer's rates, its limits or the variables that it updates, so their "
        "replicas would drift apart; give all the same, and freeze the same variables on all");
  if (uses.back() == 0 && !plans_.empty()) fail_off_tape();
  for (Plan& plan : plans_) {
    const std::vector<Table*>& dense = replicated.tables();
    const std::size_t t = std::ranges::find(dense, plan.table) - dense.begin();
    plan.has_gradient =
        (t < dense.size() ? uses[2 * t] + uses[2 * t + 1] : uses[2 * t + set.number_of(*plan.table)]) > 0;
  }
  if (!std::exchange(has_reported_, true)) report_unused();
  work_.clear();
  held_.clear();
  for (std::size_t t = 0; t < set.tables().size(); ++t) {
    Table* table = set.tables()[t];
    for (int stripe = 0; updates(*table) && stripe < table->about.context->stripes; ++stripe) {
      work_.push_back({.table = table, .stripe = stripe, .gradients = set.served_gradients(t)});
    }
  }
  sum_replicated(set, replicated, uses);
  parallel_for(std::ssize(work_), [&](Index i) {
    Work& work = work_[i];
    if (work.table->is_replicated()) {
      work.finite = finite(work.gradients, std::ssize(work.rows));
    } else {
      const TouchedRows touched = set.sum_gradients(set.number_of(*work.table), work.stripe);
      work = {work.table,  work.stripe,   touched.rows, work.gradients, touched.gradient_rows,
              touched.ids, touched.finite};
    }
  });
  require_finite();
  norms_.clear();
  const double length =
      std::exchange(wants_norms_, false) || wanted == Norm::always || options_.clip_norm > 0 ? norm() : 0;
  const double scale =
      options_.clip_norm > 0 && length > options_.clip_norm ? options_.clip_norm / length : 1;

  const PhaseTimer updating(Phase::update);
  const Index step = steps() + 1;
  store_.update([&] { parallel_for(std::ssize(work_), [&](Index i) { update(work_[i], scale, step); }); });
  count_step();
  return length;
}

}  // namespace shardgrad::detail
