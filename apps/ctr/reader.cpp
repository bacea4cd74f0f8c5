#include "shardgrad/apps/ctr/reader.h"

#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/train/job.h"
#include "shardgrad/apps/ctr/train/run_data.h"
#include "shardgrad/apps/ctr/train/training_feed.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/schema/time_columns.h"

namespace shardgrad::ctr {

using namespace detail;

struct Reader::State {
  State(const VariableStore& variables, const TrainConfig& given)
      : store(variables), settings(given, models.own_settings()) {}

  void open(const Dataset& dataset, const Metadata& saved) {
    const Communicator& world = store.communicator();
    const TrainConfig& config = settings.config;
    if (!saved.empty()) {
      const std::string place = "the checkpoint";
      const Record record = read_record(saved, place);
      card = ModelCard::of(record, place);
      card.require_built_by(models, place);
      settings.inherit(record, Inheritance::resume);
      if (record.run) training = read_strictly<TrainingState>(record.job_state, place);
      data = open_data(dataset, card.schema.hints(), config, world);
      card.joins.add(*config.data.join, *data, world);
      card.joins.keep_needed(card.schema.hints());
      data = card.join(data, world);
      if (const std::optional<std::string> change = record.data_change("train", data.get()))
        throw InputError(*change);
      return;
    }
    const ColumnOptions options = column_options(config, {}, nullptr);
    data = open_data(dataset, options.hints(), config, world);
    card.program = models.program();
    card.keeps_field_order = true;
    infer_joined_schema(data, options, config, card, world);
    data = card.join(data, world);
    card.joins.report_on(*data, world);
    world.together([&] { sample.emplace(*data); });
    // The loop's own loss sees the targets as they are, so scoring must not rescale them.
    for (Column& column : card.schema.columns) {
      if (column.role != Role::target) continue;
      column.centre = 0;
      column.scale = 1;
    }
    training.weight_scale = weight_scale_of(*sample, card.schema, config.data, world);
  }

  PreparedBatch<Block> prepare(BlockStep& step, const BatchShape& shape,
                               const std::function<Examples(Index)>& examples_of, const Declare& declare,
                               const Source& source, BadRowCount* bad_rows) const {
    PreparedBatch<Block> batch = step.prepare(shape, [&](Index number, const Declaration& ids) {
      Block block(std::make_shared<const BlockData>(
          declared_block(*features, examples_of(number), step.random(store.step(), number), ids)));
      if (declare && block.size() > 0) declare(block, ids);
      return block;
    });
    std::vector<BadRow> bad;
    for (const Block& block : batch.blocks())
      std::ranges::copy(block.data().examples.bad, std::back_inserter(bad));
    if (bad_rows != nullptr) bad_rows->add(bad, source, store.communicator());
    return batch;
  }

  VariableStore store;
  ModelRegistry models{ModelType()};
  RunSettings settings;
  ModelCard card;
  TrainingState training;
  std::shared_ptr<const Source> data;
  std::optional<RowSample> sample;
  RowChoice holdout;
  std::shared_ptr<Features> features;
  std::optional<Schema> schema;
  std::optional<TrainingFeed> feed;
};

Reader::Reader(const VariableStore& store, const Dataset& data, const TrainConfig& config,
               const Metadata& saved)
    : state_(std::make_unique<State>(store, config)) {
  const TrainConfig::Growth& growth = config.growth;
  if (!config.model.init_embedding->empty() || *growth.min_count > 1 || *growth.ttl_steps > 0 ||
      *growth.max_keys > 0 || growth.table_memory || *growth.row_precision != Precision::float32)
    refuse(
        "a Reader applies neither `init_embedding` nor the settings of table growth; make such a table "
        "yourself, and give it to an Embedding");
  if (!data) fail<InputError>("a Reader needs data");
  State& state = *state_;
  check_combinations(config, true);
  state.open(data, saved);
  TrainConfig& settled = state.settings.config;
  const Communicator& world = store.communicator();
  if (!state.sample) world.together([&] { state.sample.emplace(*state.data); });
  state.settings.derive([&] {
    state.holdout = hold_out(settled, /*has_eval=*/true, *state.sample, state.card.schema, {}, world).rows;
    derive_defaults(
        settled,
        {.rows = state.data->size(), .schema = &state.card.schema, .scanned_rows = state.holdout.scanned()});
  });
  StartingData start;
  const auto is_trained = [&state](Index row) { return !state.holdout.holds(row); };
  std::optional<Slicer> slicer;
  world.together([&] { slicer.emplace(*state.sample, state.card.schema, settled, is_trained, false); });
  if (saved.empty()) {
    world.together([&] { follow_times(*state.sample, is_trained, state.card.schema); });
    start = {&*state.sample, state.holdout,
             starting_data(*state.sample, state.card.schema, settled, world).base_outputs};
    start.choose_statistics = [&state, is_trained] {
      choose_statistics(state.settings, *state.sample, state.card.schema, state.training.weight_scale,
                        state.feed->slicer(), is_trained, state.store.communicator());
    };
  }
  state.features = make_features(settled, state.card, start, store);
  state.card.joins.put_into(store);
  state.schema.emplace(state.features);
  state.feed.emplace(*state.data, state.holdout, state.card.schema, settled, state.training.weight_scale,
                     world, slicer);
}

Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

const Schema& Reader::schema() const { return *state_->schema; }

Index Reader::steps_per_epoch() const { return state_->feed->batching().steps(); }

PreparedBatch<Block> Reader::batch(BlockStep& step, const Declare& declare) {
  State& state = *state_;
  const Index number = state.store.step();
  if (number == 0) state.feed->count_into(*state.features, EarlierTotals::dropped);
  BadRowCount bad_rows{.allowed = *state.settings.config.data.skip_bad_rows,
                       .seen = state.training.skipped_rows};
  // Later epochs meet the same rows again.
  PreparedBatch<Block> prepared = state.prepare(
      step, state.feed->shape(), [&](Index block) { return state.feed->examples_of(number, block); }, declare,
      state.feed->source(), number < steps_per_epoch() ? &bad_rows : nullptr);
  state.training.skipped_rows = bad_rows.seen;
  return prepared;
}

void Reader::scan(BlockStep& step, const Dataset& data,
                  const std::function<void(const PreparedBatch<Block>&)>& visit,
                  const Declare& declare) const {
  const Communicator& world = state_->store.communicator();
  const TrainConfig& config = state_->settings.config;
  const RowChoice& holdout = state_->holdout;
  if (!data && holdout.count == 0) refuse("Reader::scan needs data, or `holdout`");
  const std::shared_ptr<const Source> source =
      data ? open_eval_data(data, state_->card, config, world) : state_->data;
  const RowScan rows(*source, state_->card.schema,
                     {.negative_weight = data ? 1 : negative_weight(config.data)},
                     data ? std::nullopt : std::optional(holdout));
  const Batching batching = rows.batching_for(world);
  const BatchShape shape{
      .blocks = batching.blocks(), .block_size = batching.block_size, .is_for_training = false};
  BadRowCount bad_rows{.allowed = *config.data.skip_bad_rows};
  for (Index number = 0; number < batching.steps(); ++number) {
    visit(state_->prepare(
        step, shape, [&](Index block) { return rows.read(batching.block_rows(number, block)); }, declare,
        rows.source(), &bad_rows));
  }
  world.together([&] { source->confirm_reads(); });
}

Metadata Reader::metadata() const {
  state_->store.communicator().together([&] { state_->data->confirm_reads(); });
  Record record = state_->settings.record(ModelKind::ctr);
  ModelCard card = state_->card;
  card.linear_tables = state_->features->linear_tables;
  record.data["train"] = DataFingerprint::of(*state_->data);
  record.run.emplace();
  record.model = card.to_document();
  record.job_state = state_->training;
  return record.to_metadata();
}

}  // namespace shardgrad::ctr
