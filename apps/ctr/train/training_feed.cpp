#include "shardgrad/apps/ctr/train/training_feed.h"

#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/statistics/choice.h"
#include "shardgrad/core/base/machine.h"

namespace shardgrad::ctr::detail {

namespace {

// The same on every rank.
Index cache_bytes(const TrainConfig& config, const Batching& batching, const Communicator& world,
                  const Communicator& node) {
  constexpr Index kUsualBytes = Index{1} << 30;
  // Filling it costs about as much as one more reading.
  constexpr Index kEpochsNotWorthIt = 2;

  // A shuffled epoch gives a node mostly rows that others have read.
  const bool meets_its_rows_again = node.size() == world.size() || *config.training.no_shuffle;
  const auto eighth_of_memory = static_cast<Index>(memory_limit(1).bytes / 8);
  const bool is_long = total_steps(config, batching) > kEpochsNotWorthIt * batching.steps();
  return world.min(meets_its_rows_again
                       ? config.data.cache.value_or(is_long ? std::min(kUsualBytes, eighth_of_memory) : 0)
                       : 0);
}

// The slicer, if there is one, must outlive the options.
EncoderOptions training_options(const TrainConfig::Data& data, double weight_scale, const Slicer* slicer,
                                const std::optional<RowChoice>& whole) {
  EncoderOptions options{.negative_weight = negative_weight(data), .weight_scale = weight_scale};
  if (slicer == nullptr) return options;
  options.group = slicer->group();
  options.slice_of = [slicer, whole](RowPlace row) {
    if (whole) row.number = whole->row(row.number);
    return (*slicer)(row);
  };
  return options;
}

}  // namespace

void choose_statistics(RunSettings& settings, const RowSample& sample, const DataSchema& schema,
                       double weight_scale, const Slicer& slicer,
                       const std::function<bool(Index)>& is_trained, const Communicator& world) {
  TrainConfig& config = settings.config;
  settings.derive([&] {
    world.together([&] {
      const Encoder encoder(schema, sample.source(),
                            training_options(config.data, weight_scale, &slicer, {}));
      config.model.statistics = usual_statistics(config, sample, encoder, slicer.is_ordered(), is_trained);
    });
  });
}

TrainingFeed::TrainingFeed(const Source& data, const RowChoice& holdout, const DataSchema& schema,
                           const TrainConfig& config, double weight_scale, const Communicator& world,
                           std::optional<Slicer> slicer, const std::optional<RowChoice>& whole)
    : kept_(holdout.marks ? std::make_unique<Subset>(data, holdout.others()) : nullptr),
      slicer_(std::move(slicer)),
      encoder_(schema, kept_ ? *kept_ : data,
               training_options(config.data, weight_scale, slicer_ ? &*slicer_ : nullptr,
                                kept_ ? holdout.others() : whole)),
      holdout_(kept_ ? RowChoice{kept_->size()} : holdout),
      batching_(batching_of(config, holdout.scanned())),
      node_(world.node()),
      cache_(encoder_, Inputs(schema), holdout_, node_, cache_bytes(config, batching_, world, node_)) {
  std::optional<Random> shuffle;
  if (!*config.training.no_shuffle) shuffle = Random(*config.training.seed).fork("shuffle");
  for (Index block = 0; block < batching_.blocks(); ++block)
    streams_.emplace_back(cache_, batching_, block, shuffle);
}

Examples TrainingFeed::examples_of(Index step, Index block) {
  const std::span<const Row> rows = streams_[block].read(step / batching_.steps(), step % batching_.steps());
  if (holdout_.count == 0 || holdout_.tail) return cache_.encode(rows);
  std::vector<Row> kept;
  std::ranges::copy_if(rows, std::back_inserter(kept),
                       [&](const Row& row) { return !holdout_.holds(row.number); });
  return cache_.encode(kept);
}

void TrainingFeed::count_into(const Features& features, EarlierTotals earlier) {
  count_statistics(
      features,
      {batching_, std::bind_front(&TrainingFeed::examples_of, this), slicer_ && slicer_->is_ordered()},
      earlier);
}

Batch TrainingFeed::prepare(Network& network, Index step) {
  return network.prepare(shape(), [&](Index block) { return examples_of(step, block); });
}

Batch TrainingFeed::advance_to(Network& network, Index step) {
  Batch batch = next_step_ == step ? next_ : prepare(network, step);
  next_step_ = step + 1;
  next_ = network.prepare_next(shape(), [this, step](Index block) { return examples_of(step + 1, block); });
  return batch;
}

}  // namespace shardgrad::ctr::detail
