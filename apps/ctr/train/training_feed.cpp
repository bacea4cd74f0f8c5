#include "shardgrad/apps/ctr/train/training_feed.h"

#include "shardgrad/apps/ctr/config/defaults.h"

namespace shardgrad::ctr::detail {

TrainingFeed::TrainingFeed(const Source& data, const DataSchema& schema, const TrainConfig& config,
                           const RunState& state)
    : encoder_(schema, data,
               {.negative_weight = negative_weight(config.data),
                .weight_scale = state.weight_scale > 0 ? state.weight_scale : 1}),
      holdout_(holdout_of(config, data.size())),
      batching_(batching_of(config, data.size())) {
  std::optional<Random> shuffle;
  if (!*config.training.no_shuffle) shuffle = Random(*config.training.seed).fork("shuffle");
  for (Index block = 0; block < batching_.blocks(); ++block)
    streams_.emplace_back(data, batching_, block, shuffle);
}

Batch TrainingFeed::prepare(Network& network, Index step) {
  return network.prepare({batching_.blocks(), batching_.block_size}, [&](Index block) {
    const std::span<const Row> rows =
        streams_[block].read(step / batching_.steps(), step % batching_.steps());
    if (holdout_.count == 0 || holdout_.tail) return encoder_.encode(rows);
    std::vector<Row> kept;
    std::ranges::copy_if(rows, std::back_inserter(kept),
                         [&](const Row& row) { return !holdout_.holds(row.number); });
    return encoder_.encode(kept);
  });
}

}  // namespace shardgrad::ctr::detail
