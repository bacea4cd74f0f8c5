#include "shardgrad/apps/ctr/embedding.h"

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/apps/ctr/network/line_up.h"
#include "shardgrad/autograd/trace.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::ctr {
namespace {

using detail::Features;

// With `linear`, each row ends in one more weight.
AnyVariable make_table(const Scope& vars, Features& features, Index dim, bool linear,
                       const Initializer& initializer) {
  const Index width = dim + (linear ? 1 : 0);
  const AnyVariable table =
      features.rows == 0
          ? AnyVariable(vars.dynamic_variable("table", width, {.initializer = initializer}))
          : vars.variable("table", {features.rows, width},
                          {.initializer = initializer, .partitioner = fixed_shards(features.partitions)});
  if (linear) features.linear_tables.insert(table.name());
  return table;
}

// Several layers may share one. An id without a pretrained vector starts at zero.
const DynamicVariable& pretrained_table(Features& features, const std::string& field) {
  detail::Pretrained& vectors = features.pretrained.at(field);
  if (vectors.table) return *vectors.table;
  return vectors.table.emplace(
      (features.root / "pretrained")
          .dynamic_variable(field, vectors.width,
                            {.initializer = 0, .trainable = !vectors.frozen, .grows = !vectors.frozen}));
}

Var with_zero_row(const Var& rows) { return concat({rows, Tensor::zeros(rows.shape().with(0, 1))}, 0); }

Initializer projection_start(Index from, Index dim, Index width) {
  if (from != dim) return init::glorot();
  Tensor identity = Tensor::zeros({from, width});
  for (Index i = 0; i < from; ++i) identity.data<float>()[i * width + i] = 1;
  return identity;
}

}  // namespace

struct Embedding::OwnTables {
  Scope vars;
  EmbeddingOptions options;
  std::map<std::string, FieldTable> by_owner;
};

Embedding::Embedding(const Scope& vars, const Fields& fields, const EmbeddingOptions& options)
    : table_(make_table(vars, *fields.features_, options.dim > 0 ? options.dim : fields.features_->dim,
                        options.linear, options.initializer)),
      name_(vars.path()),
      dim_(table_.shape()[1] - (options.linear ? 1 : 0)),
      own_tables_(std::make_shared<OwnTables>(OwnTables{vars, options})) {
  fields.features_->dim_used |= options.dim == 0;
  fields.features_->idle_tables.insert(table_.name());
  add_fields(fields);
}

Embedding::Embedding(const AnyVariable& table, const Fields& fields)
    : table_(table), name_(table.name()), dim_(table.shape()[-1]) {
  if (table.shape().rank() != 2 || table.dtype() != DType::float32) {
    fail("variable '{}' is {} {}, but an Embedding needs a float32 matrix", table.name(),
         to_string(table.dtype()), to_string(table.shape()));
  }
  add_fields(fields);
}

Embedding Embedding::with(const Fields& fields) const {
  Embedding other = *this;
  other.add_fields(fields);
  return other;
}

void Embedding::add_fields(const Fields& fields) {
  Features& features = *fields.features_;
  lookups_.clear();
  fields_ = fields.size();
  width_ = 0;
  const auto has_own_table = [&](const detail::Field& field) {
    return own_tables_ && (features.pretrained.contains(field.owner) ||
                           (own_tables_->options.dim == 0 && features.widths.contains(field.owner)));
  };
  std::vector<detail::Field> ordered = fields.fields_;
  if (!features.keeps_field_order)
    std::ranges::stable_sort(ordered, {}, [&](const detail::Field& field) {
      return has_own_table(field) ? 2 : field.list >= 0 ? 1 : 0;
    });

  // Neighbours in one table are looked up together, which gives the single-valued ones before the lists.
  for (const detail::Field& field : ordered) {
    const FieldTable source =
        has_own_table(field) ? own_table(field.owner, features) : FieldTable{table_, dim_};
    if (lookups_.empty() || has_own_table(field) || lookups_.back().source.table.name() != table_.name() ||
        (field.list < 0 && !features.groups.back().lists.empty())) {
      lookups_.push_back({features.groups.size(), source});
      features.groups.push_back({source.table});
    }
    (field.list < 0 ? features.groups.back().singles : features.groups.back().lists).push_back(field);
    width_ += source.dim;
    features.idle_tables.erase(source.table.name());
  }
}

// A field with pretrained vectors or a width of its own has a table to itself, which a dense layer takes to
// the width that the layer gives. Only a trained table that keeps its width needs none.
const Embedding::FieldTable& Embedding::own_table(const std::string& owner, Features& features) {
  auto& [vars, options, by_owner] = *own_tables_;
  if (by_owner.contains(owner)) return by_owner.at(owner);
  Index own_dim = dim_;
  if (options.dim == 0 && features.widths.contains(owner)) {
    own_dim = features.widths[owner].dim;
    features.widths[owner].is_used = true;
  }
  const Index output_dim = options.keeps_widths ? own_dim : dim_;
  const bool is_pretrained = features.pretrained.contains(owner);
  const bool is_projected = is_pretrained || !options.keeps_widths;
  FieldTable own{is_pretrained ? AnyVariable(pretrained_table(features, owner))
                               : make_table(vars / "fields" / owner, features, own_dim,
                                            options.linear && !is_projected, options.initializer),
                 output_dim};
  if (is_projected) {
    const Index stored_width = own.table.shape()[1], output_width = output_dim + (options.linear ? 1 : 0);
    own.projection.emplace(
        vars / "projection" / owner, stored_width, output_width,
        DenseOptions{.initializer = projection_start(stored_width, output_dim, output_width), .bias = false});
  }
  return by_owner.emplace(owner, own).first->second;
}

// Appends [examples, fields, columns] pieces, or if `summed` [examples, columns] ones.
void Embedding::append_vectors(const Block& x, const Lookup& lookup, Columns columns, bool summed,
                               std::vector<Var>& pieces) {
  const detail::FieldGroup& group = x.data().features->groups[lookup.group];
  const detail::TableIds& ids = x.data().ids[lookup.group];
  const std::optional<Columns> wanted = lookup.source.projection ? std::nullopt : std::optional(columns);
  const auto append = [&](const Var& rows) {
    pieces.push_back(lookup.source.projection
                         ? slice((*lookup.source.projection)(rows), -1, columns.begin, columns.end)
                         : rows);
  };
  if (!group.singles.empty())
    append((summed ? embedding_lookup_sum : embedding_lookup)(group.table, ids.singles, {.columns = wanted}));
  if (group.lists.empty()) return;
  const Var pooled = embedding_lookup_sparse(
      group.table, ids.bags, {.weights = ids.weights, .combiner = Combiner::sum, .columns = wanted});
  const Var by_example = reshape(pooled, {x.size(), std::ssize(group.lists), -1});
  append(summed ? shardgrad::sum(by_example, {1}) : by_example);
}

void Embedding::require_one_width(std::string_view call) const {
  if (std::ranges::all_of(lookups_, [&](const Lookup& lookup) { return lookup.source.dim == dim_; })) return;
  fail("Embedding::{}: the fields of '{}' differ in width; use flat, or leave out keeps_widths", call,
       table_.name());
}

Var Embedding::operator()(const Block& x) const {
  require_one_width("operator()");
  const LayerScope layer(name_);
  std::vector<Var> pieces;
  for (const Lookup& lookup : lookups_) append_vectors(x, lookup, {0, dim_}, false, pieces);
  return pieces.empty() ? Tensor::zeros({x.size(), 0, dim_}) : concat(pieces, 1);
}

Var Embedding::flat(const Block& x) const {
  const LayerScope layer(name_);
  std::vector<Var> pieces;
  for (const Lookup& lookup : lookups_) append_vectors(x, lookup, {0, lookup.source.dim}, false, pieces);
  for (Var& piece : pieces) piece = flatten(piece);
  return pieces.empty() ? Tensor::zeros({x.size(), 0}) : concat(pieces, 1);
}

Var Embedding::summed(const Block& x, bool linear_weights) const {
  if (!linear_weights) require_one_width("sum");
  const LayerScope layer(name_);
  std::vector<Var> pieces;
  for (const Lookup& lookup : lookups_) {
    const Index dim = lookup.source.dim;
    append_vectors(x, lookup, linear_weights ? Columns{dim, dim + 1} : Columns{0, dim}, true, pieces);
  }
  Var total = pieces.empty() ? Tensor::zeros({x.size(), linear_weights ? 1 : dim_}) : pieces.front();
  for (std::size_t i = 1; i < pieces.size(); ++i) total = total + pieces[i];
  return total;
}

Var Embedding::linear(const Block& x) const {
  if (table_.shape()[1] == dim_)
    fail("Embedding::linear: '{}' was made without the option linear", table_.name());
  return summed(x, true);
}

Embedding::Entries Embedding::entries(const Block& x) const {
  const std::vector<detail::FieldGroup>& groups = x.data().features->groups;
  std::vector<const detail::FieldGroup*> lists;
  for (const Lookup& lookup : lookups_) lists.push_back(&groups[lookup.group]);
  if (lists.empty() || std::ranges::any_of(lists, [](const auto* group) { return !group->singles.empty(); }))
    detail::refuse("Embedding::sequence: '{}' must cover only list fields; name them with `multi`",
                   table_.name());
  const LayerScope layer(name_);
  const detail::LinedUp places = line_up(x.data().examples, lists);
  std::vector<Var> pieces;
  for (std::size_t p = 0; p < lookups_.size(); ++p) {
    const FieldTable& source = lookups_[p].source;
    Var rows = embedding_lookup(source.table, x.data().ids[lookups_[p].group].bags.ids);
    rows = slice(source.projection ? (*source.projection)(rows) : rows, 1, 0, source.dim);
    pieces.push_back(fields_ == 1 ? rows : flatten(gather(with_zero_row(rows), places.entries[p])));
  }
  return {concat(pieces, 1), places.splits, places.examples};
}

Embedding::Sequence Embedding::sequence(const Block& x, const SequenceOptions& options) const {
  const Entries all = entries(x);
  Index longest = 1;
  for (Index e = 0; e < x.size(); ++e) longest = std::max(longest, all.splits[e + 1] - all.splits[e]);
  if (options.longest > 0) longest = std::min(longest, options.longest);
  Tensor positions = Tensor::full({x.size(), longest}, static_cast<double>(all.splits.back()), DType::int64);
  Tensor mask = Tensor::zeros(positions.shape());
  for (Index e = 0; e < x.size(); ++e) {
    const Index end = all.splits[e + 1], count = std::min(longest, end - all.splits[e]);
    for (Index i = 0; i < count; ++i) {
      positions.data<Index>()[e * longest + i] = options.newest_first ? end - 1 - i : end - count + i;
      mask.data<float>()[e * longest + i] = 1;
    }
  }
  return {gather(with_zero_row(all.vectors), positions), mask};
}

}  // namespace shardgrad::ctr
