#include "shardgrad/apps/retrieval/train/run.h"

#include "shardgrad/apps/retrieval/config/defaults.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/apps/runs/run_to_continue.h"
#include "shardgrad/apps/runs/saved_state.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/machine.h"
#include "shardgrad/core/base/terminal.h"

namespace shardgrad::retrieval {
namespace {

class RunSetup {
 public:
  RunSetup(RunSettings& settings, const TrainingData& data, const Communicator& world)
      : settings_(settings), config_(settings.config), data_(data), world_(world) {}

  // Called again, with an older checkpoint, if this one proves damaged.
  void resume_from(const Checkpoint& checkpoint) {
    const Metadata& saved = checkpoint.metadata();
    const LogSchema schema = LogSchema::from(saved, config_.run.out);
    changes_ = settings_.inherit(saved, Inheritance::resume);
    if (stopped_early(saved) && !config_.stops_early())
      refuse(
          "the run in {} stops early, and so cannot take `epochs` or `steps`; use `continue_from` to train "
          "more",
          config_.run.out);
    open(&schema);
    compare_data(saved);
    read(Catalogue::load(checkpoint, world_));
    run_.state = load_state<RunState>(saved);
    warn_of_other_fma(run_.state.fused_multiply_add, world_);
    run_.build(config_, &checkpoint);
    run_.resumed = true;
  }

  // For a run that was begun, but has no checkpoint.
  void restart_as(const Metadata& started) {
    changes_ = settings_.inherit(started, Inheritance::restart);
    started_as_ = started;
  }

  void continue_from(const std::string& path) {
    const RunToContinue earlier = run_to_continue(path, world_, [&](const Metadata& saved) {
      LogSchema::from(saved, path);
      const auto state = load_state<RunState>(saved);
      return state.refit_from < 0 ? state.validations.best_step : -1;
    });
    settings_.inherit(earlier.latest, Inheritance::continuation);
    start_from(earlier.checkpoint, path, {});
  }

  void warm_start(const std::string& path) {
    const Checkpoint warm = open_model(path, world_);
    LogSchema::from(warm.metadata(), path);
    settings_.inherit(warm.metadata(), Inheritance::warm_start);
    start_from(warm, path, {.training_state = false});
  }

  void start() {
    open(nullptr);
    read({});
    run_.build(config_, nullptr);
  }

  Run finish() {
    if (started_as_.contains("data/train")) compare_data(started_as_);
    for (const std::string& change : changes_)
      run_.state.changes.push_back(change_at(run_.state.step, change));
    run_.has_new_changes = !changes_.empty();
    run_.state.fused_multiply_add = fma_of_all_ranks(world_);
    save_fingerprints(*train_, "train", run_.fingerprints);
    read_eval();
    return std::move(run_);
  }

 private:
  void start_from(const Checkpoint& checkpoint, const std::string& path, const RestoreOptions& options) {
    const LogSchema schema = LogSchema::from(checkpoint.metadata(), path);
    if (schema.user_features.has_value() == config_.columns.user_features->empty() ||
        schema.item_features.has_value() == config_.columns.item_features->empty())
      refuse("{} has other features than `user_features` and `item_features` name; leave those out", path);
    open(&schema);
    std::vector<Item> items = Catalogue::load(checkpoint, world_).mine();
    for (Item& item : items) item.earlier_count = item.count;
    read({std::move(items), world_});
    run_.build(config_, &checkpoint, options);
    const Index step = run_.network->store().step();
    run_.state = {.first_step = step, .step = step, .reported_step = step};
  }

  std::shared_ptr<const Source> open_source(const Dataset& data, const ReadHints& known) const {
    ReadHints hints = known.overridden_by(config_.data.layout);
    hints.refuses_misquotes = *config_.data.skip_bad_rows == 0;
    hints.left_out = config_.run.out;
    return data.open(world_, hints);
  }

  void open(const LogSchema* earlier) {
    const Dataset data = data_.train ? data_.train : Dataset::files(*config_.data.train);
    if (!data) refuse("`train` is needed: the log to learn from");
    check_combinations(config_);
    const TrainConfig::Columns& columns = config_.columns;
    if (earlier != nullptr) run_.schema = *earlier;
    train_ = open_source(data, earlier != nullptr
                                   ? earlier->hints({*columns.user, *columns.item, columns.time.value_or("")})
                                   : first_hints(columns));
    if (earlier == nullptr) world_.together([&] { run_.schema = LogSchema::infer(*train_, columns); });
    settings_.derive([&] { derive_defaults(config_, train_->size()); });
  }

  void compare_data(const Metadata& saved) {
    if (has_changed(train_.get(), "train", saved, config_.run.accept_changes))
      changes_.emplace_back("train data");
  }

  LogReading reading(const LogColumns& columns) const {
    return {.columns = columns,
            .lanes = blocks_in_batch(config_),
            .allowed_bad_rows = *config_.data.skip_bad_rows};
  }

  void read(const Catalogue& earlier) {
    const TrainConfig::Columns& columns = config_.columns;
    const LogSchema& schema = run_.schema;
    LogReading all = reading({*columns.user, *columns.item, columns.time.value_or(""),
                              schema.user_features ? &*schema.user_features : nullptr,
                              schema.item_features ? &*schema.item_features : nullptr});
    all.lists_items = true;
    Log log = read_log(*train_, all, world_);
    if (log.skipped_rows == train_->size())
      refuse("no row is left to train on, since `skip_bad_rows` skipped them all");
    hold_out(log.users, columns.time.has_value());
    run_.users = std::move(log.users);
    run_.skipped_rows = log.skipped_rows;
    run_.catalogue = with_earlier_items(std::move(log.items), earlier, world_);
    if (run_.catalogue.size() < 2)
      refuse("column {} holds one item only, so there is nothing to rank; check `item`",
             quote(*columns.item));
    require_memory();
  }

  // Each user and item will get a row, with Adagrad's sums beside it, and ranking copies the items' vectors.
  void require_memory() const {
    if (config_.is(Architecture::popular)) return;
    const Index users = config_.is(Architecture::sasrec) ? 0 : world_.sum(std::ssize(run_.users));
    const double bytes = static_cast<double>((2 * users + 3 * run_.catalogue.size()) * *config_.model.dim) *
                         sizeof(float) / world_.size();
    const MemoryLimit limit = memory_limit(world_.node().size());
    world_.together([&] {
      if (limit.in_use + bytes > limit.bytes)
        refuse(
            "the vectors need {} on each rank, more than is left of {} ({}); lower `dim`, or use more "
            "machines",
            short_bytes(bytes), limit.origin, short_bytes(limit.bytes));
    });
  }

  void read_eval() {
    const Dataset data = data_.eval ? data_.eval : Dataset::files(*config_.data.eval);
    if (!data) return;
    LogColumns columns{*config_.columns.user, *config_.columns.item};
    const std::shared_ptr<const Source> eval =
        open_source(data, run_.schema.hints({columns.user, columns.item}));
    columns.user_features = features_in(*eval, run_.schema.user_features);
    Log log = read_log(*eval, reading(columns), world_);
    if (log.skipped_rows == eval->size())
      refuse("no row of `eval` is left, since `skip_bad_rows` skipped them all");
    run_.eval_users = std::move(log.users);
    run_.skipped_rows += log.skipped_rows;
  }

  RunSettings& settings_;
  TrainConfig& config_;
  const TrainingData& data_;
  Communicator world_;
  std::shared_ptr<const Source> train_;
  Run run_;
  Metadata started_as_;
  std::vector<std::string> changes_;
};

}  // namespace

Metadata Run::description(const RunSettings& settings) const {
  Metadata metadata = fingerprints;
  settings.save_to(metadata);
  schema.save_to(metadata);
  return metadata;
}

void Run::build(const TrainConfig& config, const Checkpoint* weights, const RestoreOptions& options) {
  network.reset();  // before another takes as much memory
  network = std::make_unique<Network>(config, schema, catalogue.world());
  if (weights != nullptr) network->restore(*weights, options);
  catalogue.put_into(network->store());
}

Run set_up_run(RunSettings& settings, const TrainingData& data, RunFolder& folder,
               const Communicator& world) {
  RunSetup setup(settings, data, world);
  const TrainConfig::Run& asked = settings.config.run;
  if (asked.resume &&
      folder.checkpoints().use_newest([&](const Checkpoint& newest) { setup.resume_from(newest); }))
    return setup.finish();

  if (const std::optional<Metadata> started = asked.resume ? folder.earlier_start(settings) : std::nullopt) {
    setup.restart_as(*started);
  } else {
    folder.begin_anew(settings);
  }
  if (asked.continue_from) {
    setup.continue_from(*asked.continue_from);
  } else if (asked.warm_start) {
    setup.warm_start(*asked.warm_start);
  } else {
    setup.start();
  }
  Run run = setup.finish();
  folder.start_record().write(run.description(settings));
  return run;
}

}  // namespace shardgrad::retrieval
