#include "shardgrad/apps/ctr/checks/labels.h"
#include "shardgrad/apps/ctr/checks/leaks.h"
#include "shardgrad/apps/ctr/config/optimizer.h"
#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/network/blueprint.h"
#include "shardgrad/apps/ctr/train/capacity.h"
#include "shardgrad/apps/ctr/train/earlier_run.h"
#include "shardgrad/apps/ctr/train/job.h"
#include "shardgrad/apps/ctr/train/known_rows.h"
#include "shardgrad/apps/ctr/train/run_data.h"
#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/core/log.h"
#include "shardgrad/optim/weight_average.h"

namespace shardgrad::ctr::detail {
namespace {

Dataset given_or_named(const Dataset& given, const TrainConfig::Names& paths) {
  return given ? given : Dataset::files(*paths);
}

std::optional<std::string> precision_note(const TrainConfig::Model& model, const VariableStore& store) {
  constexpr Index kWeightsThatDominate = 100'000;
  Index weights = 0;
  for (const AnyVariable& variable : store.variables())
    weights += variable.is_replicated() && variable.trainable() ? variable.shape().size() : 0;
  const bool is_native = store.communicator().min(has_native_bf16() ? 1 : 0) == 1;
  if (is_native && weights >= kWeightsThatDominate && !model.precision.is_set()) {
    static const bool is_faster = is_bf16_faster();
    if (store.communicator().min(is_faster ? 1 : 0) == 1)
      return advice(
          "this CPU multiplies bfloat16 quickly, so `precision bf16` would train this model faster");
  }
  if (!is_native && *model.precision == Precision::bf16)
    return advice(
        "`precision bf16` is emulated on this CPU: it gives the same bits, but is slower than float32");
  return std::nullopt;
}

}  // namespace

void TrainingJob::check(const Start& start) const {
  const ModelCard card = ModelCard::of(start.record, start.path);
  card.refuse_blend(setting(start.kind == Start::Kind::warm ? "warm_start" : "continue_from"), start.path);
  if (start.kind != Start::Kind::warm) card.require_built_by(models_, start.path);
}

void TrainingJob::open(const Start& start) {
  using enum Start::Kind;
  validation_.reset();
  feed_.reset();
  notes_.clear();
  holdout_.reset();
  sample_.reset();
  eval_.reset();
  state_ = {.has_followed_data = false, .validates_own_loss = true};
  const std::optional<ModelCard> earlier =
      start.kind == fresh ? std::nullopt : std::optional(ModelCard::of(start.record, start.path));
  if (start.kind == fresh || start.kind == warm) {
    infer_columns(earlier ? &earlier->schema : nullptr, SideTables::load(start.checkpoint, world_));
    card_.keeps_field_order = !earlier || earlier->keeps_field_order || !config_.run.warm_start_only->empty();
    return study_data(earlier ? &*earlier : nullptr);
  }

  card_ = *earlier;
  if (const std::string& group = card_.schema.targets.front().group;
      !group.empty() && !same_name(group, config_.data.group_by.value_or(group)))
    refuse("`group_by`: the run ranks within {}; leave it as it was, or start a new run with `warm_start`",
           quote(group));
  open_train(card_.schema.hints());
  card_.joins = SideTables::load(start.checkpoint, world_);
  update_joins(config_, card_, world_);
  join_train();
  const auto saved = read_strictly<TrainingState>(start.record.job_state, start.path);
  if (start.kind == continued) {
    take_sample();
    world_.together([&] { check_next_day(*sample_, card_.schema); });
    state_ = {.frozen_keys = saved.frozen_keys,
              .scales_weights = saved.scales_weights,
              .has_followed_data = false,
              .schedule_from = saved.schedule_from,
              .validates_own_loss = true};
    return study_data(&*earlier);
  }
  state_ = saved;
  open_eval();
  // The earlier model's fit was measured on the old evaluation rows.
  if (start.record.data_change("eval", eval_.get())) state_.fit_before.reset();
}

void TrainingJob::open_train(const ReadHints& hints) {
  const Dataset rows = given_or_named(data_.train, config_.data.train);
  if (!rows) refuse("`train` is needed: the data to learn from");
  check_combinations(config_, static_cast<bool>(given_or_named(data_.eval, config_.data.eval)));
  if (!log_) log_ = open_data(rows, hints, config_, world_);
}

void TrainingJob::join_train() {
  train_ = card_.join(log_, world_);
  std::ranges::copy(card_.joins.report_on(*train_, world_), std::back_inserter(notes_));
}

void TrainingJob::take_sample() {
  if (!sample_) world_.together([&] { sample_.emplace(*train_); });
}

void TrainingJob::open_eval() {
  const Dataset rows = given_or_named(data_.eval, config_.data.eval);
  if (!eval_ && rows) eval_ = open_eval_data(rows, card_, config_, world_);
}

void TrainingJob::load_teacher(const Start& start) {
  const TrainConfig::Training& training = config_.training;
  if (!training.teacher) return;
  teacher_.reset();
  LoadOptions options{registry_for(*training.teacher, models_, world_), config_.growth.table_memory};
  if (training.teacher_plugin) options.plugins = {*training.teacher_plugin};
  teacher_.emplace(saved_teacher_.emplace(*training.teacher, world_, options).own_network());
  const std::string before = std::exchange(state_.teacher_digest, teacher_->store().digest());
  if (start.kind == Start::Kind::resumed && before != state_.teacher_digest && !config_.run.accept_changes)
    refuse("`teacher`: {} is another model than the run began with; restore it, or pass `accept_changes`",
           *training.teacher);
  const TargetSpec &theirs = teacher_schema()->targets.front(), &ours = card_.schema.targets.front();
  if (ours.task == Task::multiclass && theirs.task == Task::multiclass && theirs.classes != ours.classes)
    refuse("`teacher`: its label is {}, but this run's is {}", shardgrad::detail::describe(theirs),
           shardgrad::detail::describe(ours));
}

void TrainingJob::infer_columns(const DataSchema* earlier, SideTables joins) {
  const ModelTraits traits = models_.traits(config_.model);
  if (!config_.columns.extra_labels->empty() && !traits.takes_extra_labels)
    refuse("`extra_labels` needs a model for several tasks: `model mmoe`, ple or esmm");
  ColumnOptions options = column_options(config_, models_.targets(), earlier);
  options.takes_more_targets = traits.takes_extra_labels;
  open_train(options.hints());
  card_ = {.program = models_.program(), .joins = std::move(joins)};
  infer_joined_schema(log_, options, config_, card_, world_);
  const DataSchema& schema = card_.schema;
  join_train();
  take_sample();
  if (earlier == nullptr) {
    suggest_shares();
  } else {
    warn_of_new_columns(*earlier, options, schema);
    if (schema.targets.front().task != *config_.columns.task)
      config_.columns.task = schema.targets.front().task;
  }
  world_.together([&] {
    warn_of_label_leaks(*sample_, schema);
    if (traits.learns_a_funnel) check_funnel(*sample_, schema);
  });
}

void TrainingJob::suggest_shares() {
  std::vector<Sharing> likely;
  world_.together([&] { likely = likely_shares(*sample_, card_.schema); });
  std::vector<std::string> hints;
  for (const auto& [list, field] : likely)
    hints.push_back(
        advice("the tokens of list {} are mostly ids of {}; if they mean the same, `share {}={}` gives "
               "them the same vectors",
               quote(list), quote(field), printable(list), printable(field)));
  if (!hints.empty() && config_.columns.share->empty() && models_.traits(config_.model).needs_history)
    refuse("this model needs a list that shares another column's ids: {}", joined(hints, "\n  "));
  notes_.insert(notes_.end(), hints.begin(), hints.end());
}

void TrainingJob::study_data(const ModelCard* earlier) {
  const bool is_profile_of_use = !config_.run.out.empty() || config_.stops_early() ||
                                 given_or_named(data_.eval, config_.data.eval) || earlier != nullptr;
  if (is_profile_of_use) card_.profile = profile_of(*sample_, card_.schema, config_.data, earlier, world_);
  const double scale = weight_scale_of(*sample_, card_.schema, config_.data, world_);
  if (state_.scales_weights) state_.weight_scale = scale;
  std::ranges::copy(notes_on(*train_, card_.schema, config_), std::back_inserter(notes_));
  open_eval();

  constexpr std::size_t kMostRunsRemembered = 16;
  std::vector<RowPrints>& prints = card_.trained_rows;
  if (earlier != nullptr) prints = earlier->trained_rows;
  if (prints.size() == kMostRunsRemembered) prints.erase(prints.begin());
  world_.together(
      [&] { prints.push_back(config_.run.out.empty() ? RowPrints() : prints_of(*sample_, card_.schema)); });
}

std::span<const RowPrints> TrainingJob::earlier_prints() const {
  const std::span<const RowPrints> prints = card_.trained_rows;
  return prints.first(prints.size() - (prints.empty() ? 0 : 1));
}

void TrainingJob::choose_holdout() {
  take_sample();
  holdout_ = hold_out(config_, eval_ != nullptr, *sample_, card_.schema, earlier_prints(), world_);
  if (holdout_->meets_known_rows && holdout_->rows.count == 0 && !eval_) {
    if (config_.run.warm_start) holdout_ = hold_out(config_, false, *sample_, card_.schema, {}, world_);
    warn(advice(
        "an earlier run has trained on these rows, as far as can be told, so {}; give new rows, or `eval`",
        config_.run.warm_start  ? "their metrics may be too good"
        : config_.stops_early() ? "none is left to validate on, and this run trains one epoch"
                                : "none is left to validate on"));
  }
  if (!holdout_->note.empty()) notes_.push_back(holdout_->note);
}

// The refit counts bad rows again, and the summary adds those that the validation has skipped.
void TrainingJob::enter_refit() {
  if (!goes_onward()) state_.skipped_rows = state_.admitted = state_.evicted = 0;
  state_.skipped_rows -= validation_.value().skipped_rows();
  state_.has_followed_data = state_.totals_hold_rows = false;
}

// Totals that began with an earlier run cannot be counted anew. They serve as long as each row keeps its
// number, and so its slice.
void TrainingJob::notice_other_data(const Start& start) {
  if (!state_.has_followed_data || !start.record.data_change("train", train_.get())) return;
  Index moved = 0;
  take_sample();
  world_.together([&] {
    const std::vector<std::uint64_t> runs = prints_of(*sample_, card_.schema).runs;
    const auto& before = card_.trained_rows.empty() ? runs : card_.trained_rows.back().runs;
    for (std::size_t i = 0; i < runs.size(); ++i) moved += i < before.size() && runs[i] == before[i] ? 0 : 1;
  });
  constexpr Index kMostCorrectedRuns = 2;
  if (has_earlier_rows() && state_.train_rows == train_->size() && moved <= kMostCorrectedRuns) return;
  state_.must_recount = true;
  state_.totals_hold_rows = has_earlier_rows();
}

Slicer TrainingJob::make_slicer() {
  take_sample();
  KnownRows known(*sample_, card_.schema, earlier_prints(), world_);
  if (state_.totals_hold_rows) known.until = HUGE_VAL;
  std::optional<Slicer> slicer;
  world_.together([&] {
    slicer.emplace(*sample_, card_.schema, config_, std::bind_front(&TrainingJob::is_trained, this),
                   has_earlier_rows(), known);
  });
  return slicer.value();
}

void TrainingJob::make_feed() {
  const Source& rows = goes_onward() ? held_out_.emplace(*train_, holdout_->rows) : *train_;
  feed_.emplace(rows, phase_ == RunPhase::refit ? RowChoice{rows.size()} : holdout_->rows, card_.schema,
                config_, state_.weight_scale, world_,
                network_->features().statistics.empty() ? std::nullopt : std::optional(make_slicer()),
                goes_onward() ? std::optional(holdout_->rows) : std::nullopt, teacher_schema());
}

void TrainingJob::build(const Start& start, RunPhase phase) {
  settings_.derive([&] {
    if (!holdout_) choose_holdout();
    derive_defaults(config_, {.rows = train_->size(),
                              .schema = &card_.schema,
                              .scanned_rows = holdout_->rows.scanned(),
                              .model = models_.built_in(config_.model)});
  });
  phase_ = phase;
  if (start.kind == Start::Kind::resumed && start.record.run) first_step_ = start.record.run->first_step;
  if (phase == RunPhase::refit && !start.record.run) enter_refit();
  // Free the network of an earlier attempt before another takes as much memory.
  feed_.reset();
  optimizer_.reset();
  network_.reset();
  if (validation_) validation_->forget();

  if (!teacher_ || state_.teacher_digest.empty()) load_teacher(start);
  make_network(start);
  card_.joins.put_into(store());
  if (start.kind == Start::Kind::resumed && start.record.run) notice_other_data(start);
  card_.linear_tables = network_->features().linear_tables;
  card_.warn_if_edited(network_->fingerprint(), start.path);
  if (!models_.is_built_in()) card_.network = network_->fingerprint();
  make_feed();
  if (start.kind == Start::Kind::continued &&
      restarts_schedule(config_, store().step() - state_.schedule_from, feed_->batching()))
    state_.schedule_from = store().step();
  optimizer_.emplace(make_optimizer(config_.training, store(), state_.schedule_from, network_->hooks().rules,
                                    network_->features().idle_tables));
  objective_.emplace(config_, *network_, state_.validates_own_loss);
  if (config_.training.average_weights != YesNo::yes) forget_last_weights(store());
  growth_before_ = {.admitted = state_.admitted, .evicted = state_.evicted};
}

void TrainingJob::make_network(const Start& start) {
  const Training training{teacher_ ? &*teacher_ : nullptr};
  Blueprint blueprint{models_, config_, card_, world_, memory_.emplace(world_, &config_.training)};
  if (start.kind == Start::Kind::resumed || start.kind == Start::Kind::continued) {
    if (!config_.growth.table_memory && *config_.growth.max_keys == 0)
      world_.together([&] { memory_->add_saved_rows(*start.checkpoint, *config_.growth.row_precision); });
    network_.emplace(
        build_with_limits(blueprint, [&](const Features& /*features*/) { return state_.frozen_keys; }),
        training);
    start.checkpoint->restore(store(), {.except = {SideTables::kVariables}});
    return;
  }
  const CarriedVectors carried =
      start.checkpoint ? vectors_in(*start.checkpoint, *config_.run.warm_start_only) : CarriedVectors();
  take_sample();
  blueprint.start = starting_data(*sample_, card_.schema, config_, world_);
  // The whole of a model without statistics fits no network with them.
  if (!start.checkpoint || !config_.run.warm_start_only->empty())
    blueprint.start.choose_statistics = [this] {
      const Slicer slicer = make_slicer();
      choose_statistics(settings_, *sample_, card_.schema, state_.weight_scale, slicer,
                        std::bind_front(&TrainingJob::is_trained, this), world_);
      if (statistics_of(config_).empty()) notes_.emplace_back("no field or cross stands out for statistics");
    };
  card_.widths = read_vector_widths(config_.model, carried, world_);
  network_.emplace(build_with_limits(blueprint,
                                     [&](const Features& features) {
                                       return load_frozen_vectors(config_.model, carried, features);
                                     }),
                   training);
  const LoadedVectors loaded = load_pretrained(config_.model, carried, network_->features(), *sample_);
  state_.frozen_keys = loaded.frozen_keys;
  notes_.insert(notes_.end(), loaded.notes.begin(), loaded.notes.end());
  if (start.checkpoint) take_warm_weights(start);
}

void TrainingJob::take_warm_weights(const Start& start) {
  const DataSchema earlier = ModelCard::of(start.record, start.path).schema;
  const cli::SettingValues& saved = start.record.settings;
  if (config_.run.warm_start_only->empty() && config_.model.statistics.is_set() &&
      saved.contains("statistics") && saved.at("statistics") != *config_.model.statistics)
    refuse(
        "`warm_start`: the earlier network has other `statistics`; `warm_start_only '*/table'` takes only "
        "its tables");
  const std::vector<std::string> taken =
      take_weights(*start.checkpoint, earlier, *config_.run.warm_start_only, *network_);
  // With other columns, the rows that the totals hold already are not recognised.
  if (!earlier.targets.front().means_the_same_as(card_.schema.targets.front()) ||
      !std::ranges::is_permutation(earlier.hints().needed.value(), card_.schema.hints().needed.value())) {
    for (const StatisticTables& tables : network_->features().statistics) tables.totals.clear();
  }
  notes_.push_back("warm start: took " + joined(taken, ", "));
  notes_.push_back("warm start: " + roles_taken(earlier, card_.schema));
  if (start.record.settings.contains("negative-rate") && !config_.data.negative_rate)
    warn(advice(
        "the earlier run had `negative_rate`, and this one has not; give it again, or `negative_rate 1`"));
}

Validation* TrainingJob::validation() {
  if (validation_) return &*validation_;
  if (holdout_->rows.count > 0)
    return &validation_.emplace(*train_, card_.schema, config_.data, world_, holdout_->rows,
                                teacher_schema());
  return eval_ ? &validation_.emplace(*eval_, card_.schema, config_.data, world_, std::nullopt,
                                      teacher_schema())
               : nullptr;
}

void TrainingJob::begin(const Start& start, const RunState& run) {
  if (state_.has_followed_data) sample_.reset();
  first_step_ = run.first_step;
  require_memory_for_batch(*memory_, *network_, *train_, feed_->batching());
  if (validation() == nullptr && config_.stops_early() && !holdout_->meets_known_rows)
    refuse("there is nothing to validate on; give `eval`, `holdout`, `epochs` or `steps`");
  if (eval_ && holdout_->rows.count > 0)
    other_rows_.emplace(*eval_, card_.schema, config_.data, world_, std::nullopt, teacher_schema());
  require_scratch_space(
      config_, std::max(validation_ ? validation_->rows() : 0, other_rows_ ? other_rows_->rows() : 0),
      world_);

  introduce(start);
  warn_of_settings(start, run);
  if (start.kind == Start::Kind::fresh && purpose_ == Purpose::model) warn_of_ignored_settings();
  state_.train_rows = train_->size();
  if (start.kind == Start::Kind::continued || start.kind == Start::Kind::warm) score_earlier_model(start);
  count_growth();
}

void TrainingJob::introduce(const Start& start) {
  const Index blocks = feed_->batching().blocks();
  for (const StatisticTables& tables : network_->features().statistics) notes_.push_back(tables.describe());
  for (const std::optional<std::string>& note :
       {idle_cores_note(blocks, world_), precision_note(config_.model, store())}) {
    if (note) notes_.push_back(*note);
  }
  world_.together([&] {
    for (const std::string& note : notes_) observer_.note(note);
    observer_.started(
        {.config = config_,
         .rows = train_->size(),
         .files = std::ssize(train_->parts()),
         .columns = shardgrad::detail::describe(card_.schema),
         .blocks = blocks,
         .resumed_at = start.kind == Start::Kind::resumed ? std::optional(store().step()) : std::nullopt});
  });
}

void TrainingJob::warn_of_settings(const Start& start, const RunState& run) const {
  if (state_.train_rows != 0 && state_.train_rows != train_->size())
    warn(fmt::format(
        "the training data has {} rows now, and had {}; rows are chosen by number, so this epoch "
        "may repeat or miss some, and other rows are held out. Correcting rows in place avoids that",
        train_->size(), state_.train_rows));
  const TrainConfig::Training& training = config_.training;
  if (*training.schedule == ScheduleName::cosine && !config_.stops_early()) {
    const Index decayed_at = state_.schedule_from + *training.warmup_steps + training.schedule_steps.value();
    if (total_steps(config_, feed_->batching()) > decayed_at - run.first_step)
      warn(fmt::format("the cosine schedule takes the rate to zero at step {}; later steps learn nothing",
                       decayed_at));
  }
  if (config_.validation.stop_on && !config_.stops_early() && start.kind != Start::Kind::resumed)
    warn(advice("`stop_on` has no effect with `epochs` or `steps`, which keep the last model"));
  if (training.freeze_variables->empty()) return;
  for (const AnyVariable& variable : store().frozen_variables()) {
    if (variable.is_dynamic() && DynamicVariable(variable).size() == 0)
      warn(advice(
          "`freeze_variables`: table {} is empty, so all its vectors are zero; fill it with `warm_start`",
          quote(variable.name())));
  }
}

// A run's config.toml names every setting, so only a value other than the default shows a wish.
void TrainingJob::warn_of_ignored_settings() const {
  std::vector<std::string> ignored = network_->ignored_settings();
  if (network_->features().statistics.empty() && !statistics_of(config_).empty())
    ignored.emplace_back("statistics");
  const BuiltInModel* model = models_.built_in(config_.model);
  for (const std::string_view name : {"cross-layers", "heads", "experts", "pieces"}) {
    if (model == nullptr || name != model->own_setting) ignored.emplace_back(name);
  }
  const auto unless_rule_is = [&](const char* name, std::initializer_list<RuleName> rules) {
    const TrainConfig::Training& training = config_.training;
    if (std::ranges::none_of(rules, [&](RuleName rule) {
          return training.optimizer == rule || training.dense_optimizer == rule;
        }))
      ignored.emplace_back(name);
  };
  unless_rule_is("momentum", {RuleName::momentum, RuleName::nesterov});
  unless_rule_is("weight-decay", {RuleName::adamw});
  unless_rule_is("l1", {RuleName::ftrl});
  cli::SettingValues given = settings_.record_of_given(ModelKind::ctr).settings,
                     usual = RunSettings({}, nullptr).record(ModelKind::ctr).settings;
  for (const std::string& name : ignored) {
    if (given.contains(name) && given[name] != usual[name])
      warn(fmt::format("{} has no effect with this model and optimizer", setting(name)));
  }
}

// Only a whole model for the same label can be compared with the one that the run will give.
void TrainingJob::score_earlier_model(const Start& start) {
  const ModelCard earlier = ModelCard::of(start.record, start.path);
  const bool is_comparable = config_.run.warm_start_only->empty() &&
                             earlier.schema.targets.front().means_the_same_as(card_.schema.targets.front());
  if (!is_comparable || network_->outputs()[network_->label_output()].task == Task::other ||
      reported_rows() == nullptr)
    return;
  const std::optional<Fit> own_fit =
      start.kind == Start::Kind::warm ? earlier.fit : own_fit_of(start.path, world_);
  const Evaluation& evaluation = reported_rows()->of(*network_);
  const Fit fit = fit_of(evaluation.front());
  if (std::isfinite(fit.loss)) state_.fit_before = fit;
  if (own_fit) warn_if_far_worse(*own_fit, fit, evaluation.front().task);
}

}  // namespace shardgrad::ctr::detail
