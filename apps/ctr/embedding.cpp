#include "shardgrad/apps/ctr/embedding.h"

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::ctr {
namespace {

using detail::Features;

AnyVariable make_table(const Scope& vars, const Features& features, const EmbeddingOptions& options) {
  const Index width = (options.dim > 0 ? options.dim : features.dim) + (options.linear ? 1 : 0);
  if (features.rows == 0) return vars.dynamic_variable("table", width, {.initializer = options.initializer});
  return vars.variable(
      "table", {features.rows, width},
      {.initializer = options.initializer, .partitioner = fixed_shards(features.partitions)});
}

// Several layers may share one. An id without a pretrained vector starts at zero.
const DynamicVariable& pretrained_table(Features& features, const std::string& field) {
  detail::Pretrained& vectors = features.pretrained.at(field);
  if (vectors.table) return *vectors.table;
  return vectors.table.emplace(
      (features.store / "pretrained")
          .dynamic_variable(field, vectors.width,
                            {.initializer = 0, .trainable = !vectors.frozen, .grows = !vectors.frozen}));
}

Initializer projection_start(Index from, Index dim, Index width) {
  if (from != dim) return init::glorot();
  Tensor identity = Tensor::zeros({from, width});
  for (Index i = 0; i < from; ++i) identity.data<float>()[i * width + i] = 1;
  return identity;
}

}  // namespace

Embedding::Embedding(const Scope& vars, const Fields& fields, const EmbeddingOptions& options)
    : table_(make_table(vars, *fields.features_, options)),
      dim_(table_.shape()[1] - (options.linear ? 1 : 0)),
      fields_(fields.size()) {
  Features& features = *fields.features_;
  std::vector<detail::Field> own = fields.fields_;
  std::erase_if(own, [&](const detail::Field& field) { return features.pretrained.contains(field.name); });
  add_part(fields, table_, own, std::nullopt);
  for (const detail::Field& field : fields.fields_) {
    if (!features.pretrained.contains(field.name)) continue;
    const DynamicVariable& vectors = pretrained_table(features, field.name);
    const Index width = table_.shape()[1];
    add_part(fields, vectors, {field},
             Dense(vars / "projection" / field.name, vectors.dim(), width,
                   {.initializer = projection_start(vectors.dim(), dim_, width), .bias = false}));
  }
}

Embedding::Embedding(const AnyVariable& table, const Fields& fields)
    : table_(table), dim_(table.shape()[-1]), fields_(fields.size()) {
  if (table.shape().rank() != 2 || table.dtype() != DType::float32) {
    fail("variable '{}' is {} {}, but an Embedding needs a float32 matrix", table.name(),
         to_string(table.dtype()), to_string(table.shape()));
  }
  add_part(fields, table, fields.fields_, std::nullopt);
}

void Embedding::add_part(const Fields& all, const AnyVariable& table,
                         const std::vector<detail::Field>& fields, std::optional<Dense> projection) {
  if (fields.empty()) return;
  detail::FieldGroup group{table};
  for (const detail::Field& field : fields) (field.list < 0 ? group.singles : group.lists).push_back(field);
  parts_.push_back({all.features_->groups.size(), std::move(projection)});
  all.features_->groups.push_back(std::move(group));
}

// Appends [examples, fields, columns] pieces, or if `summed` [examples, columns] ones.
void Embedding::append_vectors(const Block& x, const Part& part, Columns columns, bool summed,
                               std::vector<Var>& pieces) {
  const detail::FieldGroup& group = x.data().features->groups[part.group];
  const detail::TableIds& ids = x.data().ids[part.group];
  const std::optional<Columns> wanted = part.projection ? std::nullopt : std::optional(columns);
  const auto append = [&](const Var& rows) {
    pieces.push_back(part.projection ? slice((*part.projection)(rows), -1, columns.begin, columns.end)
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

Var Embedding::operator()(const Block& x) const {
  std::vector<Var> pieces;
  for (const Part& part : parts_) append_vectors(x, part, {0, dim_}, false, pieces);
  return pieces.empty() ? Tensor::zeros({x.size(), 0, dim_}) : concat(pieces, 1);
}

Var Embedding::summed(const Block& x, Columns columns) const {
  std::vector<Var> pieces;
  for (const Part& part : parts_) append_vectors(x, part, columns, true, pieces);
  Var total = pieces.empty() ? Tensor::zeros({x.size(), columns.end - columns.begin}) : pieces.front();
  for (std::size_t i = 1; i < pieces.size(); ++i) total = total + pieces[i];
  return total;
}

Var Embedding::linear(const Block& x) const {
  if (table_.shape()[1] == dim_)
    fail("Embedding::linear: '{}' was made without the option linear", table_.name());
  return summed(x, {dim_, dim_ + 1});
}

Embedding::Sequence Embedding::sequence(const Block& x) const {
  const detail::FieldGroup* group = fields_ == 1 ? &x.data().features->groups[parts_[0].group] : nullptr;
  if (group == nullptr || group->lists.empty())
    detail::refuse("Embedding::sequence: '{}' must cover one list field; name it with `multi`",
                   table_.name());
  const Ragged& bags = x.data().ids[parts_[0].group].bags;
  Var rows = embedding_lookup(group->table, bags.ids);
  if (const std::optional<Dense>& projection = parts_[0].projection) rows = (*projection)(rows);

  Index longest = 1;
  for (Index e = 0; e < x.size(); ++e) longest = std::max(longest, bags.splits[e + 1] - bags.splits[e]);
  const Index padding = bags.splits.back();
  Tensor positions = Tensor::full({x.size(), longest}, static_cast<double>(padding), DType::int64),
         mask = Tensor::zeros(positions.shape());
  for (Index e = 0; e < x.size(); ++e) {
    for (Index i = 0; i < bags.splits[e + 1] - bags.splits[e]; ++i) {
      positions.data<Index>()[e * longest + i] = bags.splits[e] + i;
      mask.data<float>()[e * longest + i] = 1;
    }
  }
  return {gather(concat({slice(rows, 1, 0, dim_), Tensor::zeros({1, dim_})}, 0), positions), mask};
}

}  // namespace shardgrad::ctr
