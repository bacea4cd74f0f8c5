#include "shardgrad/apps/retrieval/config/settings.h"

#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::retrieval {
namespace {

using cli::Lifetime;
using cli::SettingTable;

constexpr std::array kModelNames = {"auto",    "mf",       "two_tower", "sasrec",
                                    "popular", "trending", "repeat",    "neighbours"};

void add_log(SettingTable& table, TrainConfig::Data& data, TrainConfig::Columns& columns) {
  table.section("Data", Lifetime::input);
  table.add("train", &data.train, "the log: files, folders or patterns, as Parquet or text").many();
  table.add("eval", &data.eval, "later interactions, to report on once at the end").many();
  add_join(table, data.join, true);
  table.section("Data", Lifetime::process);
  add_skip_bad_rows(table, data.skip_bad_rows);
  table.section("Data", Lifetime::order);
  add_layout(table, data.layout);

  table.section("Columns", Lifetime::columns);
  table.add("user", &columns.user, "the column of users");
  table.add("item", &columns.item, "the column of items");
  table.add("time", &columns.time, "a column of times, or of numbers that order the rows");
  table.add("time-format", &columns.time_format, "how times are written, where that is in doubt")
      .one_of({kTimeFormatNames.begin(), kTimeFormatNames.end()});
  table.add("label", &columns.label,
            "only rows with a positive label are taken; by default a column called label, click, clicked, "
            "target or y");
  table.add("positive", &columns.positive, "these labels are positive, and all others negative");
  table.add("label-threshold", &columns.label_threshold, "labels of at least this are positive");
  table.add("weight", &columns.weight, "a column of the rows' weights");
  table.section("Columns", Lifetime::network);
  table.add("user-features", &columns.user_features,
            "for auto and two_tower: columns that describe the user");
  table.add("item-features", &columns.item_features, "and those that describe the item");
  table.add("categorical", &columns.categorical, "features whose numbers are ids");
  table.add("text", &columns.text, "features of free text, which become their words");
  table.add("multi", &columns.multi, "COLUMN=SEPARATOR: a feature that holds lists").many();
}

void add_network(SettingTable& table, TrainConfig::Model& model) {
  table.section("Model", Lifetime::network);
  cli::Texts names(kModelNames.begin(), kModelNames.end());
  if (model.own) names.push_back(model.own->code.name);
  table.add("model", &model.architecture, "one source of lists, or a blend of them").one_of(names);
  table.add("dim", &model.dim, "width of a user's or item's vector").range(1, 4096);
  table.add("temperature", &model.temperature, "a score of the towers is a cosine over this")
      .range(0.001, 1000);
  table.add("length", &model.length, "how many of a user's last items sasrec reads").range(1, 4096);
  table.add("layers", &model.layers, "transformer blocks of sasrec").range(1, 64);
  table.add("heads", &model.heads, "attention heads of sasrec").range(1, 1024);
  table.section("Model", Lifetime::run);
  table.add(
      "half-life", &model.half_life,
      "of a row's weight in all sources: a span such as 2h, a number, or none; by default from the data");
  table.add("dropout", &model.dropout, "share of sasrec's units, or of two_tower's ids, to drop")
      .range(0, 0.99);
}

void add_learning(SettingTable& table, TrainConfig::Training& training) {
  table.section("Training", Lifetime::process);
  add_length(table, training.epochs, training.steps);
  table.section("Training", Lifetime::order);
  add_batching(table, training.batch_size, training.block_size);
  table.add("seed", &training.seed, "for initial values, shuffling, negatives and dropout");
  table.section("Training", Lifetime::run);
  table.add("lr", &training.lr, "Adagrad's rate for the tables").range(0);
  table.add("dense-lr", &training.dense_lr, "Adam's rate for the other weights").range(0);
  table
      .add("initial-accumulator", &training.initial_accumulator, "of Adagrad; by default from the batch size")
      .range(0)
      .follows({"batch-size"});
  table
      .add("contrast", &training.contrast,
           "how much more the negatives weigh in the loss than the item taken; by default 1.1, and 1 for "
           "sasrec")
      .range(0.1, 10);
  table.add("negatives", &training.negatives, "items that a batch draws to compare with").range(1, 1 << 17);
  table
      .add("popular-negatives", &training.popular_negatives,
           "the share of them drawn by popularity, and not evenly")
      .range(0, 0.99);
}

void add_stopping(SettingTable& table, TrainConfig::Validation& validation) {
  table.section("Validation", Lifetime::order);
  table.add("top", &validation.top, "the length of a user's list, for the metrics").range(1, kMostRanked);
  table
      .add("keep-seen", &validation.keep_seen,
           "recommend a user's earlier items too; by default if the log often repeats them")
      .instead_of("drop-seen");
  table.add("drop-seen", &validation.drop_seen, "never recommend them").instead_of("keep-seen");
  table
      .add("holdout", &validation.holdout,
           "the log's end to validate on: a span such as 1h, or a share; by default from how fast items turn "
           "over")
      .range(0.0001, 0.99);
  table
      .add("holdout-by", &validation.holdout_by,
           "cut the log at a moment, or take each user's last item, or a tenth of them; by default from the "
           "data")
      .one_of({"time", "last", "random"});
  table.add("no-refit", &validation.no_refit, "keep the validated model, and never train on held-out rows");
  table
      .add("validation-users", &validation.users,
           "validate on a sample of about so many users; by default 30000, and 10000 for auto")
      .range(1);
  table.section("Validation", Lifetime::run);
  table.add("eval-every", &validation.eval_every, "steps between validations; by default an epoch")
      .range(1)
      .follows({"train"});
  table
      .add("patience", &validation.patience,
           "validations without a better Recall before stopping; by default from the data's size")
      .range(1)
      .follows({"train"});
}

}  // namespace

TrainConfig config_for(std::optional<OwnCode> own, const std::optional<std::string>& plugin,
                       const std::optional<std::string>& model, const Communicator& world) {
  if (!own && plugin) world.together([&] { own = load_plugin(*plugin, Trainer::retrieval); });
  if (own && std::ranges::count(kModelNames, own->name) > 0)
    refuse("{} is the name of a built-in model; build yours under another", quote(own->name));
  if (!own || (model != "auto" && std::ranges::count(kModelNames, model.value_or("")) > 0)) return {};
  return {.model = {Default{Architecture::own}, std::make_shared<OwnTowers>(OwnTowers{*own})}};
}

SettingTable settings_of(TrainConfig& config) {
  const OwnTowers* own = config.model.own.get();
  SettingTable table;
  table.owner = own == nullptr ? SettingTable::Owner{"train_retrieval"} : own->settings.owner;
  add_log(table, config.data, config.columns);
  add_network(table, config.model);
  add_learning(table, config.training);
  add_stopping(table, config.validation);
  add_run_settings(table, config.run);
  table.section("Run", Lifetime::call);
  if (own == nullptr || !own->code.plugin_hash.empty()) add_plugin(table, &config.run.plugin);
  if (own == nullptr) return table;
  for (const cli::Setting& setting : own->settings.rows()) table.add(setting).is_own = true;
  return table;
}

SettingTable settings_of(RecommendConfig& config) {
  SettingTable table;
  table.add("top", &config.top, "items for each user; by default as in training").range(1, kMostRanked);
  table.add("keep-seen", &config.keep_seen,
            "recommend a user's earlier items too; by default as in training");
  table.add("drop-seen", &config.drop_seen, "never recommend them");
  table.add("user", &config.user, "the column of users, if it is not named as in training");
  table.add("item", &config.item, "the same for items");
  table.add("time", &config.time, "the same for times");
  table.add("strict", &config.strict, "a warning is an error, and nothing is written");
  add_join(table, config.join, false);
  add_layout(table, config.layout);
  add_threads(table, config.threads);
  return table;
}

}  // namespace shardgrad::retrieval
