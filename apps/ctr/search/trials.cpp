#include "shardgrad/apps/ctr/search/trials.h"

#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/train/job.h"
#include "shardgrad/apps/ctr/train/training_feed.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/file.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/io/files/folders.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::ctr::detail {
namespace {

// Passes on only what the whole search has in common with its first trial.
class TrialObserver final : public Observer {
 public:
  TrialObserver(Observer& outer, bool is_first) : outer_(&outer), is_first_(is_first) {}

  void started(const RunStart& start) override {
    if (is_first_) outer_->started(start);
  }
  void note(std::string_view message) override {
    if (is_first_) outer_->note(message);
  }
  // A long trial shows that it is alive.
  void progress(const Progress& now) override {
    constexpr double kQuietSeconds = 30;
    if (now.seconds > kQuietSeconds) outer_->progress(now);
  }
  bool stop_requested() noexcept override { return outer_->stop_requested(); }

 private:
  Observer* outer_;
  bool is_first_;
};

cli::SettingValues network_settings(TrainConfig config) {
  const cli::SettingTable table = settings_of(config, nullptr);
  cli::SettingValues values = table.saved_values();
  std::erase_if(
      values, [&](const auto& entry) { return table.find(entry.first)->lifetime != cli::Lifetime::network; });
  return values;
}

double work_of(const Trial& trial, const Network& network) {
  // Measured against one dense weight's share of an example.
  constexpr double kPerTableValue = 30, kPerStatistic = 500, kPerExample = 10'000, kPerTrial = 3e9;
  double weights = 0;
  for (const AnyVariable& variable : network.store().variables())
    weights +=
        variable.is_replicated() && variable.trainable() ? static_cast<double>(variable.shape().size()) : 0;
  for (const FieldGroup& group : network.features().groups) {
    const double ids = static_cast<double>(group.singles.size() + 8 * group.lists.size());
    weights += kPerTableValue * ids * static_cast<double>(group.table.shape()[1]);
  }
  for (const StatisticTables& tables : network.features().statistics)
    weights += kPerStatistic * static_cast<double>(tables.fields.size());
  return kPerTrial + static_cast<double>(trial.examples) * (kPerExample + weights);
}

}  // namespace

const RowChoice& Trials::holdout_of(TrainConfig config) const {
  const Index fold = config.validation.holdout ? config.validation.fold.value_or(0) : -1;
  if (!holdouts_.contains(fold))
    holdouts_[fold] = hold_out(config, /*has_eval=*/true, *sample_, card_.schema, {}, world_).rows;
  return holdouts_.at(fold);
}

std::unique_ptr<RowScan> Trials::held_out_rows(const TrainConfig& config) const {
  auto rows = std::make_unique<RowScan>(sample_->source(), card_.schema,
                                        EncoderOptions{.group = card_.schema.targets.front().group,
                                                       .negative_weight = negative_weight(config.data)},
                                        holdout_of(config));
  rows->keep_groups_whole(world_);
  return rows;
}

Trials::Trials(const ModelRegistry& models, RunPaths search, Dataset data, const RowSample& sample,
               const DataSchema& schema, bool resumes, Observer& observer, Communicator world)
    : models_(&models),
      search_(std::move(search)),
      data_(std::move(data)),
      sample_(&sample),
      resumes_(resumes),
      observer_(&observer),
      world_(std::move(world)),
      scratch_({}, false, world_),
      card_{.schema = schema} {}

std::string Trials::summary_of(const RunPaths& run) const {
  std::string text;
  world_.on_first_rank([&] {
    if (!std::filesystem::exists(run.summary())) return;
    const File file = File::open(run.summary());
    text = file.read_text(0, file.size());
  });
  return world_.broadcast(text);
}

TrainConfig Trials::settled(TrainConfig config) const {
  derive_defaults(config, {.rows = sample_->source().size(),
                           .schema = &card_.schema,
                           .scanned_rows = holdout_of(config).scanned(),
                           .model = models_->built_in(config.model)});
  return config;
}

std::optional<std::string> Trials::objection_to(const TrainConfig& config) const {
  if (count_ == 0) return std::nullopt;
  const TrainConfig whole = settled(config);
  MemoryBudget unused(world_, nullptr);
  try {
    Blueprint{*models_, whole, card_, world_, unused}.build({.initializes = false});
  } catch (const InputError& error) {
    return error.what();
  }
  return std::nullopt;
}

// A folder that an earlier release filled may hold another trial under this number, whose held-out rows
// differ.
void Trials::discard_if_another(const RunPaths& run, const TrainConfig& config) const {
  TrainConfig whole = settled(config);
  const cli::SettingTable table = settings_of(whole, models_->own_settings());
  cli::SettingValues wanted = table.saved_values();
  world_.on_first_rank([&] {
    if (!std::filesystem::exists(run.config())) return;
    Record record = RunSettings({}, models_->own_settings()).record_of_file(run.config());
    cli::SettingValues& saved = record.settings;
    saved.merge(record.own_settings);
    saved.emplace("ndcg-at", wanted["ndcg-at"]);
    // A release without the refit also took times for ids.
    if (std::ranges::count(card_.schema.columns, Role::time, &Column::role) == 0)
      saved["no-refit"] = wanted["no-refit"];
    for (const char* name : {"holdout-by", "fold", "statistics"}) {
      if (!wanted.contains(name)) saved.erase(name);
    }
    const auto differs = [&](const cli::Setting& row) {
      const bool decides = row.lifetime != cli::Lifetime::columns &&
                           carry_of(row.lifetime, Inheritance::resume) > Carry::may_change;
      return (decides || row.name == "steps") && saved[row.name] != wanted[row.name];
    };
    if (std::ranges::any_of(table.rows(), differs)) discard_folder(run.folder, is_run_file);
  });
}

// Returns where the finished trial is.
RunPaths Trials::train_in(RunPaths run, TrainConfig config) {
  config.run.resume = resumes_;
  config.run.accept_changes = false;
  if (resumes_) discard_if_another(run, config);
  if (resumes_ && !summary_of(run).empty()) return run;
  TrialObserver observer(*observer_, count_ == 1);
  const auto train = [&] {
    config.run.out = run.folder;
    if (!train_with(*models_, config, {data_}, observer, world_, Purpose::trial).finished) throw Stopped();
  };
  try {
    train();
  } catch (const NoRoom& error) {
    run = RunPaths{scratch_.working_folder()}.trial(count_);
    observer_->note(
        fmt::format("{}. This trial runs in {} instead, and is not kept", error.what(), run.folder.string()));
    train();
  }
  return run;
}

Trial Trials::run(const TrainConfig& config) {
  const RunPaths run = train_in(search_.trial(++count_), config);
  Trial trial{.name = RunPaths().trial(count_).folder};
  folders_[trial.name] = run.folder;
  const Document summary = parse_json(summary_of(run));
  if (!summary.is_object())
    fail<InputError>("{} is damaged; delete that folder, and resume", run.folder.string());
  trial.steps = summary.at("steps");
  trial.best_step = summary.at("best_step");
  trial.examples = summary.at("examples");
  trial.skipped_rows = summary.at("skipped_rows");
  trial.seconds = summary.at("train_seconds");
  trial.warnings = summary.at("warnings");
  world_.on_first_rank([&] {
    if (std::filesystem::exists(run.checkpoints())) discard_folder(run.checkpoints(), is_run_file);
  });

  const Model saved(run.model(), world_, {models_->another(), config.growth.table_memory});
  const ModelCard& card = saved.card();
  trial.network = network_settings(saved.config());
  trial.keeps_field_order = card.keeps_field_order;
  saved.with_network([&](Network& network) {
    network.task_for(setting("auto"));
    trial.work = work_of(trial, network);
    trial.outputs = outputs_for(*held_out_rows(config), network);
  });
  // These are the same for all trials.
  if (count_ == 1)
    card_ = trial.card = {
        .program = card.program, .schema = card.schema, .widths = card.widths, .profile = card.profile};
  total_.skipped_rows = std::max(total_.skipped_rows, trial.skipped_rows);
  total_.steps += trial.steps;
  total_.examples += trial.examples;
  total_.seconds += trial.seconds;
  total_.work += trial.work;
  return trial;
}

}  // namespace shardgrad::ctr::detail
