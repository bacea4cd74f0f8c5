#include "shardgrad/apps/ctr/network/limits.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"

namespace shardgrad::ctr::detail {
namespace {

struct Share {
  Index fields = 0;
  Index values = 0;  // fields times width
};

struct Survey {
  std::map<std::string, Share> tables;  // those that grow, by name
  Share total;
  Index frozen_keys = 0;
};

Survey survey(const Blueprint& blueprint, const CountFrozenKeys& count_frozen_keys) {
  Survey found;
  MemoryBudget trial = blueprint.memory;
  const auto note_table = [&](const std::string& name, DynamicOptions& options) {
    if (options.grows && !blueprint.freezes(name)) found.tables[name];
  };
  const BuiltModel model =
      blueprint.build({.before_allocating = std::bind_front(&MemoryBudget::add_variable, &trial),
                       .adjust_options = note_table,
                       .initializes = false});

  for (auto& [name, share] : found.tables) {
    for (const FieldGroup& group : model.features->groups)
      share.fields += group.table.name() == name ? group.size() : 0;
    share.fields = std::max<Index>(share.fields, 1);
    share.values = share.fields * model.features->store.get(name).shape()[1];
    found.total.fields += share.fields;
    found.total.values += share.values;
  }
  if (*blueprint.config.growth.max_keys > 0) found.frozen_keys = count_frozen_keys(*model.features);
  return found;
}

Index portion(Index whole, Index some, Index all) {
  return std::max<Index>(1, static_cast<Index>(Wide(whole) * some / all));
}

void apply_limits(const TrainConfig::Growth& growth, const Survey& shares, const std::string& name,
                  DynamicOptions& options) {
  if (*growth.row_precision == Precision::bf16 && options.dtype == DType::float32)
    options.precision = Precision::bf16;
  if (!options.grows) return;
  if (*growth.min_count > 1) options.limits.min_count = *growth.min_count;
  if (*growth.ttl_steps > 0) options.limits.ttl_steps = *growth.ttl_steps;
  if (*growth.max_keys > 0) {
    options.limits.max_keys =
        portion(*growth.max_keys - shares.frozen_keys, shares.tables.at(name).fields, shares.total.fields);
    options.limits.eviction = *growth.eviction;
  }
  if (growth.table_memory)
    options.storage = {"hybrid",
                       portion(*growth.table_memory, shares.tables.at(name).values, shares.total.values)};
}

}  // namespace

BuiltModel build_with_limits(const Blueprint& blueprint, const CountFrozenKeys& count_frozen_keys) {
  const TrainConfig::Growth& growth = blueprint.config.growth;
  const Survey shares =
      *growth.max_keys > 0 || growth.table_memory ? survey(blueprint, count_frozen_keys) : Survey();
  if (*growth.max_keys > 0 && *growth.max_keys <= shares.frozen_keys)
    refuse("`max_keys {}` leaves no room beside the {} frozen pretrained vectors", *growth.max_keys,
           shares.frozen_keys);

  const auto limit_table = [&](const std::string& name, DynamicOptions& options) {
    if (blueprint.freezes(name)) options.grows = false;
    apply_limits(growth, shares, name, options);
  };
  return blueprint.build(
      {.before_allocating = std::bind_front(&MemoryBudget::add_variable, &blueprint.memory),
       .adjust_options = limit_table});
}

}  // namespace shardgrad::ctr::detail
