#include "shardgrad/apps/ctr/network/features.h"

#include <cmath>
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/feature_key.h"

namespace shardgrad::ctr::detail {
namespace {

Tensor select_singles(const Examples& examples, const std::vector<Field>& fields) {
  const Index all = examples.keys.shape()[1];
  bool is_everything = std::ssize(fields) == all;
  for (int f = 0; is_everything && f < all; ++f)
    is_everything = fields[f].sources.size() == 1 && fields[f].sources[0] == f;
  if (is_everything) return examples.keys;

  Tensor keys = Tensor::empty({examples.size, std::ssize(fields)}, DType::int64);
  auto* next = keys.data<Index>();
  const Index* row = examples.keys.data<Index>();
  for (Index e = 0; e < examples.size; ++e, row += all) {
    for (const Field& field : fields) {
      Index key = field.sources[0] < all ? row[field.sources[0]] : value_key(examples, e, field.sources[0]);
      for (std::size_t i = 1; i < field.sources.size(); ++i)
        key = cross_key(key, value_key(examples, e, field.sources[i]));
      *next++ = key;
    }
  }
  return keys;
}

Tensor hashed_into(const Tensor& keys, Index rows) {
  Tensor ids = Tensor::empty(keys.shape(), DType::int64);
  std::ranges::transform(keys.span<Index>(), ids.data<Index>(),
                         [=](Index key) { return static_cast<Index>(scale_to(key, rows)); });
  return ids;
}

}  // namespace

TableIds select_bags(const Examples& examples, const std::vector<int>& lists) {
  const Index all = examples.lists.bags() / examples.size;
  if (std::ssize(lists) == all && std::ranges::adjacent_find(lists, std::greater_equal()) == lists.end())
    return {{}, examples.lists, examples.list_weights};
  TableIds chosen;
  std::vector<Index> keys;
  std::vector<float> weights;
  for (Index e = 0; e < examples.size; ++e) {
    for (const int list : lists) {
      const Index begin = examples.lists.splits[e * all + list],
                  end = examples.lists.splits[e * all + list + 1];
      keys.insert(keys.end(), examples.lists.ids.data<Index>() + begin,
                  examples.lists.ids.data<Index>() + end);
      weights.insert(weights.end(), examples.list_weights.data<float>() + begin,
                     examples.list_weights.data<float>() + end);
      chosen.bags.splits.push_back(std::ssize(keys));
    }
  }
  chosen.bags.ids = Tensor::of(keys);
  chosen.weights = Tensor::of(weights);
  return chosen;
}

TableIds FieldGroup::ids_of(const Examples& examples) const {
  std::vector<int> numbers;
  numbers.reserve(lists.size());
  for (const Field& field : lists) numbers.push_back(field.list);
  TableIds ids = select_bags(examples, numbers);
  ids.singles = select_singles(examples, singles);
  if (table.is_dynamic()) return ids;
  ids.singles = hashed_into(ids.singles, table.shape()[0]);
  ids.bags.ids = hashed_into(ids.bags.ids, table.shape()[0]);
  return ids;
}

BlockData declared_block(const Features& features, Examples examples, Random random,
                         const Declaration& declaration) {
  BlockData data{&features, std::move(examples), random};
  if (data.size() == 0) return data;
  for (const Tensor& target : data.examples.targets) {
    Tensor& filled = data.filled_targets.emplace_back(target.clone());
    std::ranges::replace_if(filled.span<float>(), [](float value) { return std::isnan(value); }, 0.0F);
  }
  for (const FieldGroup& group : features.groups) {
    const TableIds& ids = data.ids.emplace_back(group.ids_of(data.examples));
    declaration.add(group.table, ids.singles);
    declaration.add(group.table, ids.bags.ids);
  }
  for (const StatisticTables& tables : features.statistics)
    declaration.add(tables.table_for(data.examples.slices),
                    data.statistic_keys.emplace_back(tables.keys_of(data.examples)));
  return data;
}

Features::Features(DataSchema schema, const VariableStore& variables)
    : data(std::move(schema)), inputs(data), columns_by_name(data.by_name()), store(variables) {
  const auto owner_of = [&](const std::string& name) {
    const auto column = columns_by_name.find(name);
    return column == columns_by_name.end() || data.columns[column->second].shares.empty()
               ? name
               : lower(data.columns[column->second].shares);
  };
  for (int list = 0; const std::string& name : inputs.lists) {
    fields_by_name.emplace(
        name, Field{name, {static_cast<int>(inputs.fields.size()) + list}, list, owner_of(name)});
    ++list;
  }
  for (int single = 0; const std::string& name : inputs.fields)
    fields_by_name.emplace(name, Field{name, {single++}, -1, owner_of(name)});
}

std::optional<Field> Features::find_field(std::string_view name) const {
  // A numeric feature's own name stands for its buckets, unless it is an id too.
  for (const std::string& spelling : {lower(name), lower(name) + "#bucket"}) {
    if (const auto found = fields_by_name.find(spelling); found != fields_by_name.end()) return found->second;
  }
  return std::nullopt;
}

TableCounts Features::table_counts() const {
  TableCounts counts = store.table_counts();
  for (const StatisticTables& tables : statistics) counts.keys -= tables.totals.size() + tables.slices.size();
  return counts;
}

bool Features::can_be_crossed(const Field& field) const {
  return field.list < 0 || is_sparse(data.format) || data.columns[columns_by_name.at(field.name)].has_words();
}

Field Features::field(std::string_view name, std::string_view context) const {
  if (const std::optional<Field> found = find_field(name)) return *found;
  std::vector<std::string> names = inputs.fields;
  names.insert(names.end(), inputs.lists.begin(), inputs.lists.end());
  fail<InputError>("{}: there is no categorical field {}.{} The fields are: {}", context, quote(name),
                   suggestion(name, names), joined(names, ", "));
}

}  // namespace shardgrad::ctr::detail
