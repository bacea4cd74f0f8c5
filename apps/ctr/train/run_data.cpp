#include "shardgrad/apps/ctr/train/run_data.h"

#include <set>

#include "shardgrad/apps/ctr/checks/drift.h"
#include "shardgrad/apps/ctr/checks/labels.h"
#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/train/training_feed.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/files/paths.h"
#include "shardgrad/io/schema/classes.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::ctr::detail {

namespace {

ReadHints hints_of_run(const ReadHints& known, const TrainConfig& config) {
  ReadHints hints = known.overridden_by(config.data.layout);
  hints.refuses_misquotes = *config.data.skip_bad_rows == 0;
  hints.left_out = config.run.out;
  if (config.data.group_by) hints.want({*config.data.group_by});
  if (const auto& by = config.validation.holdout_by; by && by != HoldoutBy::random && by != HoldoutBy::tail)
    hints.want({*by});
  for (const Join& join : *config.data.join) {
    hints.want({join.key});
    hints.names.push_back(join.key);
  }
  return hints;
}

}  // namespace

ColumnOptions column_options(const TrainConfig& config, const std::vector<Target>& model_targets,
                             const DataSchema* earlier) {
  const TrainConfig::Columns& columns = config.columns;
  const std::string label = columns.label.value_or("");
  ColumnOptions options{.targets = {{label, *columns.task, *columns.positive, columns.label_threshold}},
                        .weight = columns.weight,
                        .time = columns.time,
                        .roles = {{Role::numeric, "numeric", *columns.numeric},
                                  {Role::categorical, "categorical", *columns.categorical},
                                  {Role::vector, "vector", *columns.vector}},
                        .ignore = *columns.ignore,
                        .encoding = *config.model.numeric_encoding,
                        .earlier = earlier,
                        .task_is_given = columns.task.is_set()};
  if (*columns.task == Task::ranking) options.targets.front().group = config.data.group_by.value_or("");
  const auto is_target = [&](const std::string& name) {
    return std::ranges::any_of(options.targets, std::bind_front(same_name, name), &TargetSpec::column);
  };
  for (const std::string& column : *columns.extra_labels) {
    if (is_target(column)) refuse("`extra_labels`: column {} is a label already", quote(column));
    const bool is_real = has_name(*columns.extra_regression, column);
    TargetSpec target{
        .column = column, .task = is_real ? Task::regression : Task::binary, .may_be_missing = true};
    for (const auto& [name, value] : *columns.extra_positive) {
      if (same_name(name, column)) target.positive.push_back(value);
    }
    options.targets.push_back(target);
  }
  for (const Target& target : model_targets) {
    if (!is_target(target.column)) options.targets.push_back({target.column, target.task});
  }
  for (const auto& [column, separator] : *columns.multi) options.lists.emplace_back(column, separator);
  for (const std::string& column : *columns.text) options.lists.emplace_back(column, kBetweenWords);
  for (const auto& [column, owner] : *columns.share) options.shares.emplace_back(column, owner);
  for (const auto& [column, count] : *columns.keep_last) options.keep_last.emplace_back(column, count);
  for (const auto& [column, format] : *columns.time_format) options.time_formats.emplace_back(column, format);
  return options;
}

std::shared_ptr<const Source> open_data(const Dataset& data, const ReadHints& known,
                                        const TrainConfig& config, const Communicator& world) {
  ReadHints hints = hints_of_run(known, config);
  if (config.training.teacher) hints.needed.reset();  // it may read other columns
  return data.open(world, hints);
}

void infer_joined_schema(const std::shared_ptr<const Source>& rows, const ColumnOptions& options,
                         const TrainConfig& config, ModelCard& card, const Communicator& world) {
  card.joins.add(*config.data.join, *rows, world);
  const std::shared_ptr<const Source> joined = card.joins.join(rows, nullptr, world);
  world.together([&] { card.schema = infer_schema(RowSample(*joined), options); });
  find_classes(*joined, card.schema, world);
  if (!config.training.teacher) card.joins.keep_needed(hints_of_run(card.schema.hints(), config));
}

void update_joins(const TrainConfig& config, ModelCard& card, const Communicator& world) {
  ReadHints hints = hints_of_run(card.schema.hints(), config);
  for (const std::shared_ptr<const SideTable>& table : card.joins.tables) {
    if (config.training.teacher) hints.want(table->columns());
  }
  card.joins.update(*config.data.join, hints, world);
}

std::shared_ptr<const Source> open_eval_data(const Dataset& data, const ModelCard& card,
                                             const TrainConfig& config, const Communicator& world) {
  std::shared_ptr<const Source> eval = card.join(open_data(data, card.schema.hints(), config, world), world);
  card.joins.report_on(*eval, world);
  world.together([&] {
    warn_of_one_class(*eval, card.schema);
    card.check_input(*eval, {config.data.group_by.value_or("")});
  });
  return eval;
}

DataProfile profile_of(const RowSample& sample, const DataSchema& schema, const TrainConfig::Data& settings,
                       const ModelCard* earlier, const Communicator& world) {
  const TargetSpec& label = schema.targets.front();

  DataProfile profile;
  world.together([&] {
    const DataSample cells(sample, schema, kProfiledRows, negative_weight(settings));
    profile = DataProfile::of(cells, schema);
    if (earlier == nullptr || !earlier->profile) return;
    DataProfile before = *earlier->profile;
    if (!earlier->schema.targets.front().means_the_same_as(label)) before.label = {};
    warn_of_drift(before, cells, schema, sample.source(), DataUse::training);
    profile.add_ids_of(before);
  });
  return profile;
}

StartingData starting_data(const RowSample& sample, const DataSchema& schema, const TrainConfig& config,
                           const Communicator& world) {
  const Source& train = sample.source();
  StartingData start;
  world.together([&] {
    start.base_outputs =
        base_outputs(sample, Encoder(schema, train, {.negative_weight = negative_weight(config.data)}),
                     *config.training.no_shuffle ? StartRows::first : StartRows::evenly_spaced);
  });
  return start;
}

double weight_scale_of(const RowSample& sample, const DataSchema& schema, const TrainConfig::Data& settings,
                       const Communicator& world) {
  if (negative_weight(settings) != 1 && schema.targets.front().task != Task::binary)
    refuse("`negative_rate` needs a binary label");
  double mean = 1;
  world.together([&] {
    const Encoder encoder(schema, sample.source(), {.negative_weight = negative_weight(settings)});
    if (encoder.has_weights()) mean = mean_weight(sample, encoder);
  });
  return 1 / mean;
}

std::vector<std::string> notes_on(const Source& train, const DataSchema& schema, const TrainConfig& config) {
  const TrainConfig::Data& settings = config.data;
  std::vector<std::string> notes;
  if (negative_weight(settings) != 1) {
    notes.push_back(
        advice("each negative training row counts {:.4g} times, so scores, the training loss and "
               "held-out metrics are for the full traffic; rows of `eval` count as they are",
               negative_weight(settings)));
  }
  const auto time = std::ranges::find_if(schema.columns, [](const Column& column) {
    return column.time && column.time->format != TimeFormat::clock;
  });
  if (time != schema.columns.end() && schema.row_time() < 0 && !config.columns.time)
    notes.push_back(advice(
        "no column is taken for the row's own time; if {} is that, `time {}` validates on the latest rows",
        quote(time->name), printable(time->name)));
  std::map<std::string, std::set<std::string>> folder_values;
  for (const Part& part : train.parts()) {
    for (const auto& [name, value] : folder_columns(part.name)) folder_values[name].insert(value);
  }
  for (const auto& [name, values] : folder_values) {
    if (values.size() > 1 && schema.find(name) < 0 && !is_sparse(schema.format))
      notes.push_back(advice(
          "the folders' names hold a column {}, which is not used; `categorical {}` makes it a feature",
          quote(name), printable(name)));
  }
  return notes;
}

}  // namespace shardgrad::ctr::detail
