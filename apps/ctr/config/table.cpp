#include "shardgrad/apps/ctr/config/table.h"

#include <array>

#include "shardgrad/apps/ctr/config/built_in_models.h"
#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::cli {

void parse_value(const Setting& setting, const std::string& text, ctr::Architecture& value) {
  parse_value(setting, text, value.name);
}

std::string format_value(const Setting& /*setting*/, const ctr::Architecture& value) { return value.name; }

void parse_value(const Setting& setting, const std::string& text, ctr::FieldFile& value) {
  std::tie(value.field, value.path) = name_and_value(setting, text);
}

std::string format_value(const Setting& /*setting*/, const ctr::FieldFile& value) {
  return value.field + "=" + value.path;
}

template <class T>
void parse_value(const Setting& setting, const std::string& text, ctr::NamedValue<T>& named) {
  if (setting.may_lack_name && text.find('=') == std::string::npos)
    return parse_value(setting, text, named.value);
  const auto [name, value] = name_and_value(setting, text);
  named.name = name;
  parse_value(setting, value, named.value);
}

template <class T>
std::string format_value(const Setting& setting, const ctr::NamedValue<T>& named) {
  return (named.name.empty() ? "" : named.name + "=") + format_value(setting, named.value);
}

}  // namespace shardgrad::cli

namespace shardgrad::ctr::detail {
namespace {

using cli::Lifetime;
using cli::SettingTable;

constexpr std::array kRuleNames = {"sgd",  "momentum", "nesterov", "adagrad", "rowwise_adagrad",
                                   "adam", "adamw",    "ftrl"};

void add_data(SettingTable& table, TrainConfig::Data& data) {
  table.section("Data", Lifetime::input);
  table.add("train", &data.train, "files, folders or patterns: Parquet, or text that may be gzip or zstd")
      .many();
  table.add("eval", &data.eval, "the same, to validate and report on").many();
  add_join(table, data.join, true);
  table.section("Data", Lifetime::process);
  add_skip_bad_rows(table, data.skip_bad_rows);
  table.add("group-by", &data.group_by,
            "the column within whose groups rows are ranked, and the NDCG and AUC are reported");
  table.section("Data", Lifetime::order);
  add_layout(table, data.layout);
  table
      .add("negative-rate", &data.negative_rate,
           "the share of its negative rows that the training data has kept")
      .range(1e-6, 1);
}

void add_columns(SettingTable& table, TrainConfig::Columns& columns) {
  table.section("Columns", Lifetime::columns);
  table.add("label", &columns.label, "by default the column called label, click, clicked, target or y");
  table.add("positive", &columns.positive, "these labels are positive, and all others negative");
  table.add("label-threshold", &columns.label_threshold, "labels of at least this are positive");
  table.add("task", &columns.task, "what the label is")
      .one_of({"binary", "regression", "multiclass", "ranking"});
  table.add("weight", &columns.weight, "a column of example weights");
  table.add("numeric", &columns.numeric, "columns of numeric features");
  table.add("categorical", &columns.categorical, "columns of ids or categories");
  table.add("ignore", &columns.ignore, "columns to leave out");
  table.add("multi", &columns.multi, "COLUMN=SEPARATOR: a column of lists").many();
  table.add("text", &columns.text, "columns of free text, which become their words");
  table.add("share", &columns.share, "COLUMN=OTHER: it holds that column's ids, and gets the same vectors");
  table.add("keep-last", &columns.keep_last, "N or COLUMN=N: cut lists to their last entries")
      .range(1, kMostListEntries)
      .may_lack_name = true;
  table.add("vector", &columns.vector, "columns that each hold a list of numbers, as dense inputs");
  table.add("time", &columns.time,
            "the column that says when a row happened, or '' for none; by default inferred");
  table
      .add("time-format", &columns.time_format,
           "FORMAT or COLUMN=FORMAT: how times are written, where that is in doubt")
      .one_of({kTimeFormatNames.begin(), kTimeFormatNames.end()})
      .may_lack_name = true;
  table.add("extra-labels", &columns.extra_labels, "more columns to predict, with --model mmoe, ple or esmm");
  table.add("extra-positive", &columns.extra_positive, "COLUMN=VALUE: a positive value of an extra label")
      .many();
  table.add("extra-regression", &columns.extra_regression,
            "extra labels that are numbers, even if they look binary");
}

void add_training(SettingTable& table, TrainConfig::Training& training) {
  const cli::Texts rules(kRuleNames.begin(), kRuleNames.end());
  // A rate that was derived for one optimizer or batch can ruin another.
  const cli::Texts rule_choices = {"optimizer", "lr", "dense-optimizer", "batch-size"};

  table.section("Training", Lifetime::process);
  add_length(table, training.epochs, training.steps);
  table.section("Training", Lifetime::order);
  add_batching(table, training.batch_size, training.block_size);
  table.add("seed", &training.seed, "for initial values, shuffling and dropout");
  table.add("no-shuffle", &training.no_shuffle, "take the rows in file order");
  table.section("Training", Lifetime::run);
  table.add("optimizer", &training.optimizer, "by default adagrad for tables and adam for other weights")
      .one_of(rules)
      .follows(rule_choices);
  table.add("lr", &training.lr, "learning rate; by default one that suits the optimizer")
      .range(0)
      .follows(rule_choices);
  table
      .add("dense-optimizer", &training.dense_optimizer,
           "another optimizer for the weights outside the tables")
      .one_of(rules)
      .follows(rule_choices);
  table.add("dense-lr", &training.dense_lr, "another learning rate for them").range(0).follows(rule_choices);
  table.add("lr-for", &training.lr_for, "PATTERN=RATE: another rate for the variables whose names match")
      .range(0);
  table.add("freeze-variables", &training.freeze_variables, "patterns of variables that stay as they are");
  table.add("task-weights", &training.task_weights, "COLUMN=WEIGHT: of a label in the loss; 1 by default")
      .range(0);
  table
      .add("average-weights", &training.average_weights,
           "score with a moving average of the dense weights; by default only for tabular")
      .one_of({"yes", "no"});
  table.add("l2", &training.l2, "L2 weight on the table rows that a step touches").range(0);
  table.add("dense-l2", &training.dense_l2, "L2 weight on the other weights").range(0);
  table.add("l1", &training.l1, "L1 weight of ftrl").range(0);
  table.add("momentum", &training.momentum, "of momentum and nesterov").range(0, 1);
  table.add("weight-decay", &training.weight_decay, "of adamw").range(0);
  table
      .add("initial-accumulator", &training.initial_accumulator,
           "of adagrad, rowwise_adagrad and ftrl; by default from the batch size")
      .range(0);
  table
      .add("dense-initial-accumulator", &training.dense_initial_accumulator,
           "another for the weights outside the tables")
      .range(0);
  table.add("clip-norm", &training.clip_norm, "limit on the gradient's norm; 0 for none").range(0);
  table.add("warmup-steps", &training.warmup_steps, "steps over which the rate rises to its full value")
      .range(0);
  table.add("schedule", &training.schedule, "of the rate after that; step halves it every --schedule-steps")
      .one_of({"constant", "cosine", "step"});
  table
      .add("schedule-steps", &training.schedule_steps,
           "by default the run's length for cosine, and an epoch for step")
      .range(1)
      .follows({"schedule", "train"});
}

void add_validation(SettingTable& table, TrainConfig::Validation& validation) {
  table.section("Validation", Lifetime::order);
  table
      .add("holdout", &validation.holdout,
           "training rows to validate on instead: a share, or a span of time such as 7d")
      .range(0, 0.99)
      .follows({"train"});
  table
      .add("holdout-by", &validation.holdout_by,
           "random, tail, or a column: its latest rows if it is the row's time, and else whole groups; by "
           "default from the data")
      .follows({"train", "holdout", "fold"});
  table.add("fold", &validation.fold, "with --holdout 0.2, folds 0 to 4 hold out different rows")
      .range(0, 1 << 20);
  table.add("no-refit", &validation.no_refit, "keep the validated model, and never train on held-out rows")
      .follows({"train"});
  table.section("Validation", Lifetime::run);
  table
      .add("eval-every", &validation.eval_every,
           "steps between validations; with --epochs or --steps, by default only at the end")
      .range(1)
      .follows({"train"});
  table
      .add("patience", &validation.patience,
           "validations without improvement before stopping; by default 8, or 3 if the loss has clearly "
           "turned or levelled off")
      .range(1);
  table.add(
      "stop-on", &validation.stop_on,
      "the metric that must improve, such as auc or COLUMN.auc; by default the loss, or a ranking's ndcg");
  table.section("Validation", Lifetime::storage);
  table.add("ndcg-at", &validation.ndcg_at, "how many of a group's first rows the NDCG counts")
      .range(1, 10'000);
}

void add_growth(SettingTable& table, TrainConfig::Growth& growth) {
  table.section("Table growth", Lifetime::run);
  table.add("min-count", &growth.min_count, "give an id a row only once it has been seen this often")
      .range(0, 255);
  table.add("ttl-steps", &growth.ttl_steps, "drop rows unused for this many steps; 0 for never").range(0);
  table.add("max-keys", &growth.max_keys, "most rows in all tables together; 0 for no limit").range(0);
  table.add("eviction", &growth.eviction, "which rows go at --max-keys")
      .one_of({"least_recent", "least_frequent"});
  table.section("Table growth", Lifetime::storage);
  table
      .add("row-precision", &growth.row_precision, "bf16 keeps the weights of hash tables in half the memory")
      .one_of({"float32", "bf16"});
  table.section("Table growth", Lifetime::process);
  add_table_memory(table, growth.table_memory);
}

void add_run(SettingTable& table, TrainConfig::Run& run) {
  add_run_settings(table, run);
  table.section("Run", Lifetime::start);
  table.add("warm-start-only", &run.warm_start_only, "only the variables that match these patterns");
  table.section("Run", Lifetime::call);
  table.add("partitions", &run.partitions, "shards of a sharded table; by default one for each rank")
      .range(1, 1 << 20);
}

void add_model(SettingTable& table, TrainConfig::Model& model, const SettingTable* own) {
  table.section("Model", Lifetime::network);
  if (own == nullptr) {
    cli::Texts names;
    for (const BuiltInModel& each : built_in_models()) names.emplace_back(each.name);
    table.add("model", &model.architecture, "the network").one_of(names);
    table
        .add("pieces", &model.pieces,
             "linear pieces of each numeric feature in tabular; by default from the data's size")
        .range(1, 128);
    table.add("cross-layers", &model.cross_layers, "cross layers of dcn_v2").range(-HUGE_VAL, 1000);
    table.add("heads", &model.heads, "attention heads of bst").range(1, 1024);
    table.add("experts", &model.experts, "experts that each task of mmoe or ple chooses from").range(1, 1024);
  }
  table.add("dim", &model.dim, "width of an embedding").range(1, 65536);
  table.add("field-dim", &model.field_dim, "FIELD=WIDTH: another width for one field").range(1, 65536);
  table.add("hidden", &model.hidden, "widths of the tower").range(1, 65536);
  table
      .add("numeric-encoding", &model.numeric_encoding,
           "numeric features as dense inputs, as quantile ids, or as both")
      .one_of({"log", "buckets", "both"});
  table.add("precision", &model.precision, "of the operands of matrix products; bf16 is faster on some CPUs")
      .one_of({"float32", "bf16"});
  table.add("cross", &model.cross, "feature crosses, each as FIELD:FIELD");
  table
      .add("statistics", &model.statistics,
           "FIELD or FIELD:FIELD: whose counts and label rates are inputs, or none; by default from the data")
      .follows({"warm-start-only"});
  table.add("tables", &model.tables, "hash tables, or ids hashed into --rows rows")
      .one_of({"dynamic", "sharded"});
  table.add("rows", &model.rows, "rows of a sharded table; by default from the data's size").range(1);
  table.add("init-embedding", &model.init_embedding, "FIELD=FILE: pretrained vectors of any width")
      .of_files();
  table
      .add("embedding-tokens", &model.embedding_tokens, "FIELD=FILE: the tokens of a bare matrix, one a line")
      .of_files();
  table.add("freeze", &model.freeze, "fields whose pretrained vectors stay as they are");
  table.section("Model", Lifetime::run);
  table.add("dropout", &model.dropout, "share of the tower's units to drop").range(0, 0.99);
}

}  // namespace

void add_table_memory(SettingTable& table, std::optional<Index>& bytes) {
  table.add("table-memory", &bytes, "such as 8G: memory for rows on each rank; the others go to $TMPDIR")
      .in_bytes();
}

SettingTable settings_of(TrainConfig& config, const SettingTable* own) {
  SettingTable table;
  table.owner = own == nullptr ? SettingTable::Owner{"train_ctr"} : own->owner;
  add_data(table, config.data);
  add_columns(table, config.columns);
  add_training(table, config.training);
  add_validation(table, config.validation);
  add_growth(table, config.growth);
  add_run(table, config.run);
  const bool is_plugin = !table.owner.plugin_hash.empty();
  if (own == nullptr || is_plugin) add_plugin(table, &config.run.plugin);
  if (is_plugin) add_own_name(table, &config.model.architecture);
  add_model(table, config.model, own);
  table.section("Search", Lifetime::order);
  table.add("auto", &config.search.automatic, "try models, settings and crosses, and blend the best");
  table.add("effort", &config.search.effort, "a factor on the work that --auto may do").range(0.001, 1000);
  if (own == nullptr) return table;

  table.section("Training", Lifetime::run);
  table.add("teacher", &config.training.teacher, "a saved model whose outputs the loss reads");
  table.section("Training", Lifetime::call);
  table.add("teacher-plugin", &config.training.teacher_plugin,
            "its plug-in, if it has other code than this model");
  for (const cli::Setting& setting : own->rows()) table.add(setting).is_own = true;
  return table;
}

SettingTable settings_of(ScoreConfig& config) {
  SettingTable table;
  table.add("model", &config.model, "a run folder, its model/, or a checkpoint");
  table.add("copy", &config.copy, "write a CSV, with these columns beside the score");
  table.add("group-by", &config.group_by,
            "with labels, also report the NDCG and AUC within the groups of this column");
  add_plugin(table, &config.plugin);
  table.add("strict", &config.strict, "a warning is an error, and --output is not written");
  add_join(table, config.join, false);
  add_layout(table, config.layout);
  add_table_memory(table, config.table_memory);
  add_threads(table, config.threads);
  return table;
}

std::string_view to_string(RuleName rule) { return kRuleNames.at(static_cast<std::size_t>(rule)); }

}  // namespace shardgrad::ctr::detail
