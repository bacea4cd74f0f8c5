#include "shardgrad/apps/retrieval/train/train.h"

#include <chrono>

#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/train/evaluation.h"
#include "shardgrad/apps/retrieval/train/feed.h"
#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/apps/runs/memory_budget.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::retrieval {

/// What a recommender's record holds as its `job_state`.
struct TrainingState {
  double step_seconds = 0;
  std::optional<double> last_loss;  ///< of the last line of metrics
  Metrics best;                     ///< of the best validation
};
SHARDGRAD_STORED(Metrics, users, unknown_users, recall, ndcg, mrr, coverage)
SHARDGRAD_STORED(TrainingState, step_seconds, last_loss, best)

namespace {

// For early stopping. NDCG only breaks ties, as when Recall has reached 1.
double loss_of(const Metrics& metrics) { return -(metrics.recall + metrics.ndcg / 100); }

class TrainingJob final : public Job {
 public:
  TrainingJob(RunSettings& settings, const TrainingData& data, Observer& observer, Communicator world)
      : settings_(settings),
        config_(settings.config),
        data_(data),
        observer_(observer),
        world_(std::move(world)) {}

  void open(const Start& start) override {
    const TrainConfig::Columns& columns = config_.columns;
    const bool is_resumed = start.kind == Start::Kind::resumed;
    if (is_resumed && start.record.stops_early() && !config_.stops_early() && !*config_.validation.no_refit)
      refuse(
          "the run in {} stops early to refit, and so cannot take `epochs` or `steps`; use `continue_from` "
          "to train more",
          start.path);
    state_ = is_resumed ? read_strictly<TrainingState>(start.record.job_state, start.path) : TrainingState();
    const Dataset rows = data_.train ? data_.train : Dataset::files(*config_.data.train);
    if (!rows) refuse("`train` is needed: the log to learn from");
    if (start.checkpoint) {
      schema_ = LogSchema::of(start.record, start.path);
      if (schema_.user_features.has_value() == columns.user_features->empty() ||
          schema_.item_features.has_value() == columns.item_features->empty())
        refuse("{} has other features than `user_features` and `item_features` name; leave those out",
               start.path);
    }
    check_combinations(config_);
    train_ = open_source(rows, start.checkpoint
                                   ? schema_.hints({*columns.user, *columns.item, columns.time.value_or("")})
                                   : first_hints(columns));
    if (!start.checkpoint) world_.together([&] { schema_ = LogSchema::infer(*train_, columns); });
    settings_.derive([&] { derive_defaults(config_, train_->size()); });
    is_read_ = false;
  }

  std::map<std::string, const Source*> data() const override { return {{"train", train_.get()}}; }

  void build(const Start& start, RunPhase phase) override {
    phase_ = phase;
    // Free the earlier network before another takes as much memory.
    optimizer_.reset();
    feed_.reset();
    network_.reset();
    validated_.reset();
    if (!is_read_) read_train(start);
    RankMemory memory(world_);
    if (!config_.is(Architecture::popular)) world_.together([&] { add_vectors(memory); });
    // A dense weight comes with Adam's two moments, one block's gradient and the total.
    const auto add_weights = [&](const CreationHooks::Allocation& variable) {
      if (variable.trainable)
        memory.add(5 * static_cast<double>(variable.bytes),
                   fmt::format("these {} weights", to_string(variable.shape)),
                   advice("; lower `dim`, `layers` or `length`"));
    };
    network_.emplace(config_, schema_, world_, CreationHooks{.before_allocating = add_weights});
    if (start.checkpoint)
      network_->restore(*start.checkpoint, {.training_state = start.kind != Start::Kind::warm});
    log_.catalogue.put_into(store());
    if (config_.is(Architecture::popular)) return;

    feed_.emplace(log_.users, holds_out() ? Rows::kept : Rows::all, log_.catalogue,
                  holds_out() ? validation_->counts() : log_.catalogue.counts(), config_, *network_);
    if (feed_->steps() == 0)
      refuse("no user has two rows{}, so `model sasrec` has nothing to learn from; check `user`",
             holds_out() ? " beside the held-out one" : "");
    settings_.derive([&] { derive_intervals(config_, feed_->steps()); });
    const TrainConfig::Training& training = config_.training;
    const VariableGroup tables{&AnyVariable::is_dynamic,
                               Adagrad{*training.lr, training.initial_accumulator.value()}};
    optimizer_.emplace(store(), Adam{*training.dense_lr}, OptimizerOptions{.groups = {tables}});
  }

  // The catalogue stays that of the data, which may have been corrected since.
  void go_back_to(const Checkpoint& best) override {
    build({.kind = Start::Kind::resumed, .checkpoint = best}, phase_);
  }

  void begin(const Start& start, const RunState& run) override {
    read_eval();
    std::vector<std::string> notes{
        fmt::format("{} users and {} items; {} rank(s) of {} thread(s); batches of {} in {} block(s)", users_,
                    log_.catalogue.size(), world_.size(), thread_count(), config_.training.batch_size.value(),
                    blocks_in_batch(config_))};
    if (const std::optional<std::string> idle = idle_cores_note(blocks_in_batch(config_), world_))
      notes.push_back(*idle);
    if (config_.is(Architecture::two_tower) && !schema_.user_features && !schema_.item_features)
      notes.push_back(advice("without `user_features` or `item_features`, two_tower is the same as mf"));
    if (!validation_ && world_.sum(std::ssize(log_.eval_users)) == 0)
      notes.push_back(advice("all rows are trained on; for metrics, give `eval` or `no_refit`"));
    if (start.kind == Start::Kind::resumed)
      notes.push_back(fmt::format("resuming from step {}", run.run_step(store().step())));
    world_.together([&] {
      for (const std::string& note : notes) observer_.note(note);
    });
  }

  const VariableStore& store() const override { return network_->store(); }

  Plan plan() const override {
    if (!feed_) return {};
    const Index steps = steps_within(config_.training.epochs, config_.training.steps, feed_->steps());
    // After an epoch each user and item has a row, with Adagrad's sums beside it.
    return {.epoch_steps = feed_->steps(),
            .most_steps = steps,
            .validates = config_.holds_out(),
            .eval_every = config_.validation.eval_every,
            .patience = config_.validation.patience.value(),
            .refit = *config_.validation.no_refit ? Refitting::none : Refitting::anew,
            .has_bounded_loss = true,
            .least_checkpoint_bytes =
                steps >= feed_->steps() ? 2 * bytes_of(user_rows() + log_.catalogue.size()) : 0,
            .divergence_remedy = advice("a lower `lr` or `dense_lr`"),
            .memory_remedy = config_.is(Architecture::sasrec)
                                 ? advice("lower `block_size`, `negatives`, `length`, `heads` or `dim`")
                                 : advice("lower `block_size`, `negatives` or `dim`")};
  }

  StepResult step(Index number, const Ballot& ballot) override {
    const auto started = std::chrono::steady_clock::now();
    const StepResult result = network_->step().train(
        feed_->advance_to(number), *optimizer_,
        [&](const TrainingBlock& block) { return network_->losses(block); }, ballot);
    state_.step_seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
    return result;
  }

  std::vector<BlockLoss> measure(Index number) override {
    return network_->step().evaluate(feed_->prepare(number), [&](const TrainingBlock& block) {
      return BlockLoss{
          block.size(),
          network_->has_overflowed(block) ? HUGE_VAL : sum(network_->losses(block)).value().item(),
          static_cast<double>(block.size()) * std::log(log_.catalogue.size())};
    });
  }

  ValidationLoss objective() override {
    // Recall can creep up for hundreds of epochs, so a rise by less than this share does not renew the
    // patience.
    constexpr double kLeastGain = 0.002;
    return {loss_of(validate()), kLeastGain * validate().recall};
  }

  LogLine report(const RunProgress& now, bool validates) override {
    progress_ = {now, holds_out(), validates ? std::optional(beside_popular(validate())) : std::nullopt};
    if (now.train_loss) state_.last_loss = now.train_loss;
    return {to_json(progress_), scalars_of(progress_)};
  }

  void reported(Report kind) override {
    if (kind == Report::best_validation) state_.best = validate();
    world_.together([&] { observer_.progress(progress_); });
  }

  void describe(Record& record) override {
    record.model = schema_.to_document();
    record.job_state = state_;
  }

  void conclude(const RunResult& result) override {
    summary_ = {.users = users_,
                .items = log_.catalogue.size(),
                .skipped_rows = log_.skipped_rows,
                .eval = evaluate(*network_, log_, config_)};
    if (validation_)
      summary_.validation = beside_popular(phase_ == RunPhase::refit ? state_.best : validate());
    if (result.steps() == 0) return;
    const auto epochs_in = [&](Index steps) {
      return static_cast<double>(steps) / static_cast<double>(feed_->steps());
    };
    summary_.epochs = epochs_in(store().step() - result.state.first_step);
    summary_.epoch_seconds = state_.step_seconds / epochs_in(result.steps());
    summary_.train_loss = state_.last_loss;
    const std::optional<Evaluation>& scores = summary_.eval ? summary_.eval : summary_.validation;
    if (scores && loss_of(scores->model) >= loss_of(scores->popular))
      warn(
          fmt::format("the model is no better than the popular items: Recall@{} is {:.4f}, and theirs {:.4f}",
                      scores->top, scores->model.recall, scores->popular.recall));
  }

  std::string summarise(const RunResult& result) override { return to_json(summary(result)); }

  Summary summary(const RunResult& result) {
    summary_.run = result;
    return summary_;
  }

 private:
  bool holds_out() const { return config_.holds_out() && phase_ == RunPhase::first; }
  Index user_rows() const { return config_.is(Architecture::sasrec) ? 0 : users_; }
  Index bytes_of(Index vectors) const { return vectors * *config_.model.dim * size_of(DType::float32); }

  const Metrics& validate() {
    if (!validated_ || validated_->first != store().step())
      validated_ = {store().step(), validation_->of(*network_)};
    return validated_->second;
  }

  Evaluation beside_popular(const Metrics& model) const {
    return {*config_.validation.top, model, validation_->of_popular()};
  }

  std::shared_ptr<const Source> open_source(const Dataset& rows, const ReadHints& known) const {
    ReadHints hints = known.overridden_by(config_.data.layout);
    hints.refuses_misquotes = *config_.data.skip_bad_rows == 0;
    hints.left_out = config_.run.out;
    return rows.open(world_, hints);
  }

  LogReading reading(const LogColumns& columns) const {
    return {.columns = columns,
            .lanes = blocks_in_batch(config_),
            .allowed_bad_rows = *config_.data.skip_bad_rows};
  }

  void read_train(const Start& start) {
    std::vector<Item> earlier =
        start.checkpoint ? Catalogue::load(*start.checkpoint, world_).mine() : std::vector<Item>();
    if (start.kind != Start::Kind::resumed) {
      for (Item& item : earlier) item.earlier_count = item.count;
    }
    const TrainConfig::Columns& columns = config_.columns;
    LogReading all =
        reading({*columns.user, *columns.item, columns.time.value_or(""),
                 schema_.user_features ? &*schema_.user_features : nullptr,
                 schema_.item_features ? &*schema_.item_features : nullptr, schema_.time_format});
    all.lists_items = true;
    Log log = read_log(*train_, all, world_);
    if (log.skipped_rows == train_->size())
      refuse("no row is left to train on, since `skip_bad_rows` skipped them all");
    hold_out(log.users, columns.time.has_value());
    log_ = {.users = std::move(log.users),
            .catalogue = with_earlier_items(std::move(log.items), {std::move(earlier), world_}, world_),
            .skipped_rows = log.skipped_rows};
    users_ = world_.sum(std::ssize(log_.users));
    if (log_.catalogue.size() < 2)
      refuse("column {} holds one item only, so there is nothing to rank; check `item`",
             quote(*columns.item));
    if (config_.holds_out()) validation_.emplace(log_, config_);
    is_read_ = true;
  }

  // Each user and item will get a row, with Adagrad's sums beside it, and ranking copies the items' vectors.
  void add_vectors(RankMemory& memory) const {
    memory.add(static_cast<double>(bytes_of(2 * user_rows() + 3 * log_.catalogue.size())) / world_.size(),
               "the vectors", advice("; lower `dim`, or use more machines"));
  }

  void read_eval() {
    const Dataset rows = data_.eval ? data_.eval : Dataset::files(*config_.data.eval);
    if (!rows) return;
    LogColumns columns{*config_.columns.user, *config_.columns.item};
    const std::shared_ptr<const Source> eval = open_source(rows, schema_.hints({columns.user, columns.item}));
    columns.user_features = features_in(*eval, schema_.user_features);
    Log log = read_log(*eval, reading(columns), world_);
    if (log.skipped_rows == eval->size())
      refuse("no row of `eval` is left, since `skip_bad_rows` skipped them all");
    log_.eval_users = std::move(log.users);
    log_.skipped_rows += log.skipped_rows;
  }

  RunSettings& settings_;
  TrainConfig& config_;
  const TrainingData& data_;
  Observer& observer_;
  Communicator world_;

  std::shared_ptr<const Source> train_;
  LogSchema schema_;
  TrainingState state_;
  bool is_read_ = false;
  TrainingLog log_;
  Index users_ = 0;  // on all ranks
  std::optional<Validation> validation_;

  RunPhase phase_ = RunPhase::first;
  std::optional<Network> network_;
  std::optional<Feed> feed_;  // none for a model that does not train
  std::optional<Optimizer> optimizer_;
  std::optional<std::pair<Index, Metrics>> validated_;  // the latest, with the store's step
  Progress progress_;
  Summary summary_;
};

}  // namespace

Summary train(TrainConfig config, TrainingData data, Observer& observer, const Communicator& world) {
  record_paths(data.train, config.data.train);
  record_paths(data.eval, config.data.eval);
  settle_start(config.run);
  RunSettings settings(std::move(config));
  TrainingJob job(settings, data, observer, world);
  return job.summary(run_job(job, {settings, ModelKind::retrieval}, observer, world).value_or(RunResult()));
}

}  // namespace shardgrad::retrieval
