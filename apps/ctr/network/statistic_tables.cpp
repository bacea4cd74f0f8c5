#include "shardgrad/apps/ctr/network/statistic_tables.h"

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/dist/lookup.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr const char *kTotalsName = "label_totals", *kSlicesName = "label_slices";

DynamicVariable table_of_tallies(const Scope& vars, const char* name, Index tallies) {
  return vars.dynamic_variable(name, 2 * tallies, {.initializer = 0, .trainable = false, .grows = false});
}

}  // namespace

StatisticTables::StatisticTables(const Scope& vars, const std::vector<Field>& counted)
    : totals(table_of_tallies(vars, kTotalsName, 1)),
      slices(table_of_tallies(vars, kSlicesName, kSlices)),
      fields(counted) {
  fields.emplace_back();
  for (const Field& field : fields) seeds.push_back(static_cast<Index>(hash_text(field.name)));
}

bool StatisticTables::are_named(std::string_view variable) {
  return variable.ends_with(kTotalsName) || are_slices(variable);
}

bool StatisticTables::are_slices(std::string_view variable) { return variable.ends_with(kSlicesName); }

std::string StatisticTables::describe() const {
  std::vector<std::string> names;
  for (const Field& field : std::span(fields).first(fields.size() - 1)) names.push_back(field.name);
  return "statistics of " + printable(joined(names, ", "));
}

Tensor StatisticTables::keys_of(const Examples& examples) const {
  Tensor keys = Tensor::empty({examples.size, std::ssize(fields)}, DType::int64);
  auto* next = keys.data<Index>();
  for (Index e = 0; e < examples.size; ++e) {
    const Index is_known = !examples.slices.empty() && examples.slices[e] >= kKnownRow ? 1 : 0;
    for (std::size_t f = 0; f < fields.size(); ++f) {
      Index key = seeds[f];
      for (const int source : fields[f].sources)
        key = static_cast<Index>(scramble(key ^ value_key(examples, e, source)));
      *next++ = (key & ~Index{1}) | is_known;
    }
  }
  return keys;
}

std::vector<Tally> StatisticTables::read(const Tensor& keys, const std::vector<int>& row_slices) const {
  const Tensor rows = embedding_lookup(table_for(row_slices), keys).value();
  const Index width = rows.shape()[-1];
  std::vector<Tally> tallies;
  tallies.reserve(keys.size());
  const float* row = rows.data<float>();
  for (Index e = 0; e < keys.shape()[0]; ++e) {
    const int place = row_slices.empty() ? 0 : row_slices[e] % kSlices * 2;
    for (std::size_t f = 0; f < fields.size(); ++f, row += width)
      tallies.push_back({row[place], row[place + 1]});
  }
  return tallies;
}

}  // namespace shardgrad::ctr::detail
