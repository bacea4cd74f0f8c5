#include "shardgrad/apps/ctr/network/saved_model.h"

#include "shardgrad/apps/ctr/network/pretrained.h"
#include "shardgrad/apps/ctr/train/run_folder.h"
#include "shardgrad/core/base/logistic.h"

namespace shardgrad::ctr::detail {

SavedModel::SavedModel(const ModelType& type, const std::filesystem::path& path,
                       const Communicator& communicator, const std::string& table_memory) {
  const Checkpoint checkpoint(model_in(path), communicator);
  card = ModelCard::from(checkpoint.metadata(), type, path);
  TrainFlags flags(type);
  flags.inherit(checkpoint.metadata(), TrainFlags::Inheritance::prediction);
  flags.table_memory = table_memory;
  network = std::make_unique<Network>(type, flags, card.schema, card.widths, communicator);
  limit_growth(flags, *network, 0);
  checkpoint.restore(network->store(), {.training_state = false});
}

float score_of(Task task, float output) { return task == Task::binary ? logistic(output) : output; }

}  // namespace shardgrad::ctr::detail
