#include "shardgrad/apps/ctr/train/training_feed.h"

#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/statistics/choice.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"

namespace shardgrad::ctr::detail {

namespace {

// The slicer, if there is one, must outlive the options.
EncoderOptions training_options(const DataSchema& schema, const TrainConfig::Data& data, double weight_scale,
                                const Slicer* slicer, const std::optional<RowChoice>& whole,
                                const DataSchema* teacher = nullptr) {
  EncoderOptions options{.group = schema.targets.front().group,
                         .negative_weight = negative_weight(data),
                         .weight_scale = weight_scale,
                         .twin = teacher};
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
                            training_options(schema, config.data, weight_scale, &slicer, {}));
      config.model.statistics = usual_statistics(config, sample, encoder, slicer.is_ordered(), is_trained);
    });
  });
}

TrainingFeed::TrainingFeed(const Source& data, const RowChoice& holdout, const DataSchema& schema,
                           const TrainConfig& config, double weight_scale, const Communicator& world,
                           std::optional<Slicer> slicer, const std::optional<RowChoice>& whole,
                           const DataSchema* teacher)
    : kept_(holdout.marks ? std::make_unique<Subset>(data, holdout.others()) : nullptr),
      slicer_(std::move(slicer)),
      encoder_(schema, kept_ ? *kept_ : data,
               training_options(schema, config.data, weight_scale, slicer_ ? &*slicer_ : nullptr,
                                kept_ ? holdout.others() : whole, teacher)),
      holdout_(kept_ ? RowChoice{kept_->size()} : holdout),
      batching_(batching_of(config, holdout.scanned())) {
  if (!*config.training.no_shuffle) shuffle_ = Random(*config.training.seed).fork("shuffle");
  if (!schema.targets.front().group.empty()) {
    const Index groups = groups_.emplace(encoder_, world).size();
    if (groups == source().size()) refuse("`group_by`: each group has one row, so there is nothing to rank");
    if (5 * groups > 4 * source().size())
      warn(
          advice("`group_by`: most groups have one row, which teaches nothing and has an NDCG of 1; check "
                 "the column"));
  }
  for (Index block = 0; !groups_ && block < batching_.blocks(); ++block)
    streams_.emplace_back(source(), batching_, block, shuffle_);
}

Examples TrainingFeed::examples_of(Index step, Index block) {
  const Index epoch = step / batching_.steps(), place = step % batching_.steps();
  if (groups_)
    return groups_->encode(groups_->read(batching_.block_rows(place, block),
                                         shuffle_ ? std::optional(shuffle_->fork(epoch)) : std::nullopt));
  const std::span<const Row> rows = streams_[block].read(epoch, place);
  if (holdout_.count == 0 || holdout_.tail) return encoder_.encode(rows);
  return encoder_.encode(rows, [&](Index number) { return !holdout_.holds(number); });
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
