#include "shardgrad/apps/ctr/network/blueprint.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr::detail {

VariableStore Blueprint::empty_store(MemoryBudget& budget) const {
  const VariableStore store(world, {.seed = static_cast<std::uint64_t>(*config.training.seed)});
  store.state()->before_allocating = std::bind_front(&MemoryBudget::add_variable, &budget);
  return store;
}

BuiltModel Blueprint::build_in(const VariableStore& store) const {
  const TrainConfig::Model& model = config.model;
  const auto features = std::make_shared<Features>(card.schema, store);
  features->dim = *model.dim;
  features->rows = *model.tables == TableKind::sharded ? model.rows.value() : 0;
  features->partitions = config.run.partitions.value_or(world.size());
  features->crosses = *model.cross;
  for (const auto& [field, width] : card.widths)
    features->pretrained[features->field(field, setting("init_embedding")).name].width = width;
  for (const std::string& field : *model.freeze) {
    const auto vectors = features->pretrained.find(features->field(field, setting("freeze")).name);
    if (vectors == features->pretrained.end())
      refuse("`freeze`: field {} has no pretrained vectors; give `init_embedding {}=FILE`", quote(field),
             field);
    vectors->second.frozen = true;
  }

  BuiltModel built{features, models.make(model, store, Schema(features)), *model.precision};
  store.state()->before_allocating = nullptr;
  if (!features->crosses.empty() && !features->crosses_used)
    refuse("`cross`: this model does not use schema.crosses()");
  for (const auto& [field, vectors] : features->pretrained) {
    if (!vectors.table) refuse("`init_embedding`: this model has no Embedding of field {}", quote(field));
  }
  return built;
}

}  // namespace shardgrad::ctr::detail
