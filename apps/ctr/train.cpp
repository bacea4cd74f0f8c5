#include "shardgrad/apps/ctr/train.h"

#include "shardgrad/apps/ctr/search/search.h"
#include "shardgrad/apps/ctr/train/job.h"

namespace shardgrad::ctr {

Summary train(const TrainConfig& config, const TrainingData& data, Observer& observer,
              const Communicator& world) {
  if (detail::is_search(config, world)) return detail::search(config, data, observer, world);
  return detail::train_with({}, config, data, observer, world);
}

}  // namespace shardgrad::ctr
