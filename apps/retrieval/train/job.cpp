#include "shardgrad/apps/retrieval/train/train.h"

#include <chrono>

#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/rank/inputs.h"
#include "shardgrad/apps/retrieval/train/counted_log.h"
#include "shardgrad/apps/retrieval/train/feed.h"
#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/apps/runs/memory_budget.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::retrieval {

/// What a recommender's record holds as its `job_state`.
struct TrainingState {
  double step_seconds = 0;
  std::optional<double> last_loss;  ///< of the last line of metrics
  // Of the best validation; see `Verdict`.
  Metrics best, best_towers;
  std::map<std::string, double> gains;
};
SHARDGRAD_STORED(Metrics, users, unknown_users, recall, ndcg, mrr, coverage, new_users, new_recall, new_ndcg,
                 known_recall, known_ndcg)
SHARDGRAD_STORED(TrainingState, step_seconds, last_loss, best, best_towers, gains)

namespace {

// Without the log's format and other columns.
std::string describe_features(DataSchema features) {
  std::erase_if(features.columns, [](const Column& column) { return column.role == Role::ignored; });
  const std::string text = detail::describe(features);
  return std::string(trim(text.substr(text.find('\n') + 1))).insert(0, "  ");
}

class TrainingJob final : public Job {
 public:
  TrainingJob(RunSettings& settings, const TrainingData& data, Observer& observer, Communicator world)
      : settings_(settings),
        config_(settings.config),
        data_(data),
        observer_(observer),
        world_(std::move(world)) {}

  void check(const Start& start) const override {
    ModelCard::of(start.record, start.path).require_built_by(config_, start.path);
  }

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
      card_ = ModelCard::of(start.record, start.path);
      card_.joins = SideTables::load(start.checkpoint, world_);
      if (card_.user_features.has_value() == columns.user_features->empty() ||
          card_.item_features.has_value() == columns.item_features->empty())
        refuse("{} has other features than `user_features` and `item_features` name; leave those out",
               start.path);
    }
    // A run of a given length chooses its blend after its last checkpoint.
    if (start.kind == Start::Kind::continued &&
        world_.min(std::filesystem::exists(RunPaths{start.path}.summary()) ? 1 : 0) == 1)
      card_.recipe.blend =
          ModelCard::of(read_record(open_model(start.path, world_), start.path), start.path).recipe.blend;
    check_combinations(config_);
    const bool keeps_schema =
        is_resumed || (start.kind == Start::Kind::continued && has_histories(start.checkpoint.value()));
    open_train(rows, start, keeps_schema);
    if (!data_.item_type.empty() && !is_resumed) card_.item_type = data_.item_type;
    if (config_.model.own) card_.program = config_.model.own->code.name;
    if (config_.model.half_life) given_half_life(config_, card_.has_dates());
    settings_.derive([&] { derive_defaults(config_, train_->size()); });
    feed_.reset();
    log_.reset();
  }

  std::map<std::string, const Source*> data() const override { return {{"train", train_.get()}}; }

  void build(const Start& start, RunPhase phase) override {
    phase_ = phase;
    // Free the earlier network before another takes as much memory.
    optimizer_.reset();
    feed_.reset();
    network_.reset();
    validated_.reset();
    if (!log_) read_train(start);
    RankMemory memory(world_);
    if (config_.has_towers()) world_.together([&] { add_vectors(memory); });
    // A dense weight comes with Adam's two moments, one block's gradient and the total.
    const auto add_weights = [&](const CreationHooks::Allocation& variable) {
      if (variable.trainable)
        memory.add(5 * static_cast<double>(variable.bytes),
                   fmt::format("these {} weights", to_string(variable.shape)),
                   advice("; lower `dim`, `layers` or `length`"));
    };
    network_.emplace(config_, card_, world_, CreationHooks{.before_allocating = add_weights});
    if (start.checkpoint)
      network_->restore(*start.checkpoint, {.training_state = start.kind != Start::Kind::warm});
    log_->all.put_into(store());
    card_.joins.put_into(store());
    if (!config_.has_towers()) return;

    feed_.emplace(holds_out() ? log_->validation->kept() : log_->all,
                  holds_out() ? log_->validation->recipe() : card_.recipe, towers_half_life(), config_,
                  *network_);
    if (feed_->steps() == 0 && config_.reads_history())
      refuse("no user has two rows{}, so `model {}` has nothing to learn from; check `user`",
             holds_out() ? " beside the held-out ones" : "", name_of(ListSource::towers, config_));
    if (feed_->steps() == 0) refuse("no row is left to train on beside the held-out ones; shorten `holdout`");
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
        fmt::format("{} users and {} items; {} rank(s) of {} thread(s); batches of {} in {} block(s)",
                    log_->users, items(), world_.size(), thread_count(), config_.training.batch_size.value(),
                    blocks_in_batch(config_))};
    if (const std::optional<std::string> idle = idle_cores_note(blocks_in_batch(config_), world_))
      notes.push_back(*idle);
    if (config_.is(Architecture::two_tower) && !config_.columns.has_features())
      notes.push_back(advice("without `user_features` or `item_features`, two_tower is the same as mf"));
    if (card_.user_features)
      notes.push_back("the users' features:\n" + describe_features(*card_.user_features));
    if (card_.item_features)
      notes.push_back("the items' features:\n" + describe_features(*card_.item_features));
    std::ranges::copy(card_.joins.report_on(*train_, world_), std::back_inserter(notes));
    notes.insert(notes.end(), log_->notes.begin(), log_->notes.end());
    if (!config_.holds_out() && !has_eval_)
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
    const bool has_length = log_->validation || !config_.stops_early();
    const Index steps =
        steps_within(has_length ? config_.training.epochs : 1, config_.training.steps, feed_->steps());
    // After an epoch each user and item has a row, with Adagrad's sums beside it.
    return {.epoch_steps = feed_->steps(),
            .most_steps = steps,
            .validates = log_->validation.has_value(),
            .eval_every = config_.validation.eval_every,
            .patience = config_.validation.patience.value(),
            .refit = *config_.validation.no_refit ? Refitting::none : Refitting::anew,
            .has_bounded_loss = true,
            .least_checkpoint_bytes = steps >= feed_->steps() ? 2 * bytes_of(user_rows() + items()) : 0,
            .divergence_remedy = advice("a lower `lr` or `dense_lr`"),
            .memory_remedy = config_.reads_history()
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
          static_cast<double>(block.size()) * std::log(items())};
    });
  }

  Optimizer& optimizer() override { return optimizer_.value(); }

  std::function<Var()> losses_of_first_block() override {
    const PreparedBatch<TrainingBlock> batch = feed_->prepare(0);
    return [this, block = std::ranges::max(batch.blocks(), {}, &TrainingBlock::size)] {
      return network_->losses(block);
    };
  }

  ValidationLoss objective() override { return validate().loss; }

  LogLine report(const RunProgress& now, bool validates) override {
    progress_ = {now, holds_out()};
    if (validates)
      progress_.validation = log_->validation->beside_sources(validate().model, validate().towers);
    if (now.train_loss) state_.last_loss = now.train_loss;
    return {to_json(progress_), scalars_of(progress_)};
  }

  void reported(Report kind) override {
    if (kind == Report::best_validation) adopt(validate());
    world_.together([&] { observer_.progress(progress_); });
  }

  void describe(Record& record) override {
    record.model = card_.to_document();
    record.job_state = state_;
  }

  void conclude(const RunResult& result) override {
    if (log_->validation && phase_ == RunPhase::first) adopt(validate());
    summary_ = {.users = log_->users,
                .items = items(),
                .left_out = log_->left_out,
                .recipe = card_.recipe,
                .gains = state_.gains,
                .cut = log_->cut,
                .has_dates = card_.has_dates()};
    for (const ListSource source : card_.recipe.blend.sources)
      summary_.sources.push_back(name_of(source, config_));
    if (log_->validation)
      summary_.validation = log_->validation->beside_sources(state_.best, state_.best_towers);
    if (has_eval_) {
      log_->all.link_neighbours(card_.recipe);
      network_->show_graph_of(log_->all.users);
      summary_.eval = evaluate(eval_users_, log_->all, card_.recipe,
                               sources_of(config_, card_.recipe.keeps_seen), *network_, config_);
    }
    if (result.steps() == 0) return;
    const auto epochs_in = [&](Index steps) {
      return static_cast<double>(steps) / static_cast<double>(feed_->steps());
    };
    summary_.epochs = epochs_in(store().step() - result.state.first_step);
    summary_.epoch_seconds = state_.step_seconds / epochs_in(result.steps());
    summary_.train_loss = state_.last_loss;
    const std::optional<Evaluation>& scores = summary_.eval ? summary_.eval : summary_.validation;
    if (!scores || config_.is(Architecture::automatic) ||
        mostly_unknown(scores->model.unknown_users, scores->model.users))
      return;
    const auto& [name, best] = scores->best_counted();
    if (loss_of(scores->model) >= loss_of(scores->sources.front().second) ||
        scores->model.recall < best.recall / 2)
      warn(
          advice("the model is no better than the {} items: Recall@{} is {:.4f}, and theirs {:.4f}; try "
                 "`model auto`",
                 name, scores->top, scores->model.recall, best.recall));
  }

  std::string summarise(const RunResult& result) override { return to_json(summary(result)); }

  Summary summary(const RunResult& result) {
    summary_.run = result;
    if (has_eval_) summary_.run.provenance.data["eval"] = eval_fingerprint_;
    return summary_;
  }

 private:
  bool holds_out() const { return log_->validation && phase_ == RunPhase::first; }
  Index items() const { return log_->all.items.size(); }
  Index user_rows() const { return config_.reads_history() ? 0 : log_->users; }
  Index bytes_of(Index vectors) const { return vectors * *config_.model.dim * size_of(DType::float32); }

  const Verdict& validate() {
    if (!validated_ || validated_->first != store().step())
      validated_ = {store().step(), log_->validation->of(*network_)};
    return validated_->second;
  }

  void adopt(const Verdict& verdict) {
    card_.recipe.blend = verdict.blend;
    state_.best = verdict.model;
    state_.best_towers = verdict.towers;
    state_.gains = verdict.gains;
  }

  void open_train(const Dataset& rows, const Start& start, bool keeps_schema) {
    const TrainConfig::Columns& columns = config_.columns;
    const std::shared_ptr<const Source> log =
        open_source(rows, keeps_schema ? card_.hints(columns.named()) : first_hints(columns));
    SideTables joins = card_.joins;
    if (start.checkpoint) {
      joins.update(*config_.data.join, card_.hints(columns.named()), world_);
    } else {
      joins.add(*config_.data.join, *log, world_);
    }
    train_ = joins.join(log, nullptr, world_);
    if (!keeps_schema) {
      settings_.derive([&] { take_joined_features(*train_, config_.columns); });
      world_.together([&] { infer_card(start); });
    }
    joins.keep_needed(card_.hints(columns.named()));
    card_.joins = joins;
    train_ = joins.join(log, nullptr, world_);
  }

  // From an earlier model it keeps what the weights' keys depend on.
  void infer_card(const Start& start) {
    const ModelCard earlier = std::exchange(card_, {LogSchema::infer(*train_, config_.columns)});
    const Part& part = train_->parts().front();
    const int item = card_.file.find(*config_.columns.item);
    if (item >= 0 && item < std::ssize(part.arrow_formats) &&
        is_one_of(part.arrow_formats[item], {"u", "vu"}))
      card_.item_type = "str";
    if (!start.checkpoint) return;
    for (const auto& [name, column] : {std::pair("time", config_.columns.time),
                                       {"label", config_.columns.label},
                                       {"weight", config_.columns.weight}}) {
      if (!column && start.record.settings.contains(name))
        warn(fmt::format("{} was trained with {}, which a warm start does not inherit; pass it again",
                         start.path, setting(name)));
    }
    card_.user_features = earlier.user_features;
    card_.item_features = earlier.item_features;
    card_.user_spelling = earlier.user_spelling;
    card_.item_spelling = earlier.item_spelling;
  }

  // It does not come from validation, so that a run of a given length is the same as a refit.
  std::optional<double> towers_half_life() const {
    constexpr double kWindows = 4;
    if (config_.model.half_life) return given_half_life(config_, card_.has_dates());
    const bool is_cut = config_.validation.holdout_by.value_or(HoldoutBy::time) == HoldoutBy::time;
    return log_->clock.is_shared && is_cut ? std::optional(kWindows * log_->clock.window) : std::nullopt;
  }

  std::shared_ptr<const Source> open_source(const Dataset& rows, const ReadHints& known) const {
    ReadHints hints = known.overridden_by(config_.data.layout);
    hints.refuses_misquotes = *config_.data.skip_bad_rows == 0;
    hints.left_out = config_.run.out;
    for (const Join& join : *config_.data.join) hints.want({join.key});
    return rows.open(world_, hints);
  }

  LogReading reading(const LogColumns& columns) const {
    return {.columns = columns,
            .lanes = blocks_in_batch(config_),
            .allowed_bad_rows = *config_.data.skip_bad_rows};
  }

  void read_train(const Start& start) {
    const TrainConfig::Columns& columns = config_.columns;
    LogReading all = reading({&card_, *columns.user, *columns.item, columns.time.value_or(""),
                              card_.label ? card_.label->column : "", columns.weight.value_or(""),
                              card_.user_features ? &*card_.user_features : nullptr,
                              card_.item_features ? &*card_.item_features : nullptr});
    all.lists_items = true;
    log_.emplace(*train_, all, start, settings_, card_, world_);
  }

  // Each user and item will get a row, with Adagrad's sums beside it, and ranking copies the items' vectors.
  void add_vectors(RankMemory& memory) const {
    memory.add(static_cast<double>(bytes_of(2 * user_rows() + 4 * items())) / world_.size(), "the vectors",
               advice("; lower `dim`, or use more machines"));
  }

  void read_eval() {
    const Dataset rows = data_.eval ? data_.eval : Dataset::files(*config_.data.eval);
    if (!rows) return;
    std::string user = *config_.columns.user;
    const std::shared_ptr<const Source> eval =
        with_joined(open_source(rows, card_.hints(config_.columns.named())), card_.joins, card_.user_features,
                    *config_.columns.user, user, world_);
    Log log = read_log(*eval, reading(taken_items_in(*eval, card_, config_.columns)), world_);
    has_eval_ = true;
    eval_fingerprint_ = DataFingerprint::of(*eval).in_short();
    if (world_.sum(std::ssize(log.users)) == 0)
      refuse("no row of `eval` is left: each is bad, has no user, or was not taken");
    eval_users_ = std::move(log.users);
    log_->left_out.bad += log.left_out.bad;
  }

  RunSettings& settings_;
  TrainConfig& config_;
  const TrainingData& data_;
  Observer& observer_;
  Communicator world_;

  std::shared_ptr<const Source> train_;
  ModelCard card_;
  TrainingState state_;
  std::optional<CountedLog> log_;
  std::vector<User> eval_users_;
  bool has_eval_ = false;
  std::string eval_fingerprint_;

  RunPhase phase_ = RunPhase::first;
  std::optional<Network> network_;
  std::optional<Feed> feed_;  // none for a model that does not train
  std::optional<Optimizer> optimizer_;
  std::optional<std::pair<Index, Verdict>> validated_;  // the latest, with the store's step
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
