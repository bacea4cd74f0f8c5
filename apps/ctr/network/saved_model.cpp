#include "shardgrad/apps/ctr/network/saved_model.h"

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/limits.h"
#include "shardgrad/apps/runs/run_paths.h"

namespace shardgrad::ctr::detail {

SavedModel load_model(const ModelRegistry& models, const std::filesystem::path& path,
                      const Communicator& world, std::optional<Index> table_memory) {
  const Checkpoint checkpoint = open_model(path, world);
  RunSettings settings({.growth = {.table_memory = table_memory}}, models.own_settings());
  const Record record = read_record(checkpoint, path, settings.own_flags());
  ModelCard card = ModelCard::of(record, path);
  card.require_built_by(models, path);
  settings.inherit(record, Inheritance::prediction);
  MemoryBudget memory(world, nullptr);
  if (!table_memory)
    world.together([&] { memory.add_saved_rows(checkpoint, *settings.config.growth.row_precision); });
  Network network(build_with_limits({models, settings.config, card, world, memory}, {}));
  checkpoint.restore(network.store(), {.training_state = false});
  return {std::move(card), std::move(network), settings.config};
}

}  // namespace shardgrad::ctr::detail
