#include "shardgrad/apps/retrieval/data/log_schema.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/column_survey.h"
#include "shardgrad/io/schema/inference.h"
#include "shardgrad/io/schema/time_format.h"

namespace shardgrad::retrieval {
namespace {

std::optional<DataSchema> infer_features(const RowSample& sample, const std::vector<std::string>& names,
                                         const char* given_by, const TrainConfig::Columns& columns) {
  if (names.empty()) return std::nullopt;
  const DataSchema file = bare_schema(sample.source().parts().front());
  for (const std::string& name : names) file.require(name, setting(given_by));
  const auto is_named = [&](const std::string& name) { return has_name(names, name); };
  ColumnOptions options{
      .time = "", .roles = {{Role::categorical, "categorical"}}, .encoding = NumericEncoding::buckets};
  for (const Column& column : file.columns) {
    if (!column.name.empty() && !is_named(column.name)) options.ignore.push_back(column.name);
  }
  std::ranges::copy_if(*columns.categorical, std::back_inserter(options.roles[0].columns), is_named);
  for (const auto& [column, separator] : *columns.multi) {
    if (is_named(column)) options.lists.emplace_back(column, separator);
  }
  for (const std::string& column : *columns.text) {
    if (is_named(column)) options.lists.emplace_back(column, kBetweenWords);
  }
  if (columns.time_format) options.time_formats = {{"", *columns.time_format}};
  DataSchema schema = infer_schema(sample, options);
  for (const Column& column : schema.columns) {
    if (column.role == Role::vector)
      fail<InputError>("{}: column {} holds lists of fractions, which a tower cannot take", setting(given_by),
                       quote(column.name));
  }
  return schema;
}

// The column that says whether a row's item was taken. One that no flag names must hold labels.
std::optional<TargetSpec> infer_label(const RowSample& sample, const DataSchema& file,
                                      const TrainConfig::Columns& columns) {
  if (columns.label == "") return std::nullopt;
  TargetSpec label{.positive = *columns.positive, .threshold = columns.label_threshold};
  const bool is_asked_for = columns.label || !label.reads_booleans();
  DataSchema others = file;
  std::erase_if(others.columns, [&](const Column& column) {
    return has_name(columns.named(), column.name) || !column.joined_by.empty();
  });
  if (!is_asked_for && !has_usual_label(others)) return std::nullopt;
  const int place = file.require(columns.label ? *columns.label : default_label(others), setting("label"));
  label.column = file.columns[place].name;
  TargetSurvey survey(label);
  for_each_sampled(sample, file, Labels::optional, [&](int c, const Cell& cell) {
    if (c == place) survey.add(cell);
  });
  try {
    survey.check();
  } catch (const InputError&) {
    if (is_asked_for) throw;
    warn(
        advice("column {} holds {}, so it is not taken for a label, and every row counts; to choose rows by "
               "it, pass `positive`, and to hear no more of it, `label ''`",
               quote(label.column), survey.values_seen()));
    return std::nullopt;
  }
  return label;
}

void check_features(const TrainConfig::Columns& columns, const DataSchema& file) {
  std::vector<std::string> features = *columns.user_features;
  features.insert(features.end(), columns.item_features->begin(), columns.item_features->end());
  std::vector<std::string> described = *columns.categorical;
  described.insert(described.end(), columns.text->begin(), columns.text->end());
  for (const ListColumn& list : *columns.multi) described.push_back(list.column);
  for (const std::string& name : described) {
    if (!has_name(features, name))
      refuse(
          "`categorical`, `text` and `multi` are for features, but column {} is not among `user_features` or "
          "`item_features`",
          quote(name));
  }
  for (const Column& column : file.columns) {
    const auto is_used = [&](const Column& other) {
      return other.joined_by == column.joined_by && has_name(columns.named(), other.name);
    };
    if (!column.joined_by.empty() && std::ranges::none_of(file.columns, is_used))
      refuse(
          "`join`: column {} holds neither users nor items, so name the table's columns in `user_features` "
          "or `item_features`",
          quote(column.joined_by));
  }
}

ReadHints reading(ReadHints hints, const std::vector<std::string>& columns) {
  hints.needs_labels = false;
  hints.needed.emplace();
  hints.want(columns);
  hints.names.insert(hints.names.end(), columns.begin(), columns.end());
  return hints;
}

}  // namespace

void take_joined_features(const Source& log, TrainConfig::Columns& columns) {
  const Part& part = log.parts().front();
  const auto take = [&](const std::string& key, TrainConfig::Names& features) {
    std::vector<std::string> all = *features;
    for (auto name = part.added_names.end() - std::ssize(part.join_keys);
         const std::string& by : part.join_keys) {
      if (same_name(by, key) && has_name(*features, *name)) return;
      if (same_name(by, key)) all.push_back(*name);
      ++name;
    }
    if (all != *features) features = all;
  };
  take(*columns.user, columns.user_features);
  take(*columns.item, columns.item_features);
}

LogSchema LogSchema::infer(const Source& log, const TrainConfig::Columns& columns) {
  if (!is_sparse(log.parts().front().format)) require_columns(log.parts().front());
  const RowSample sample(log);
  check_features(columns, bare_schema(log.parts().front()));
  LogSchema schema{bare_schema(log.parts().front()),
                   infer_features(sample, *columns.user_features, "user_features", columns),
                   infer_features(sample, *columns.item_features, "item_features", columns)};
  const DataSchema& file = schema.file;
  const int user = file.find(*columns.user), item = file.find(*columns.item);
  const int time = file.find(columns.time.value_or(""));
  TimeSurvey times(columns.time.value_or(""), columns.time_format, /*is_named=*/true);
  ColumnSurvey users, items;
  for_each_sampled(sample, file, Labels::optional, [&](int c, const Cell& cell) {
    if (c == time) times.add(cell);
    if (c == user || c == item) (c == user ? users : items).add(cell);
  });
  if (time >= 0) schema.time_format = times.format().value_or(TimeFormat::count);
  schema.user_spelling = spelling_of_ids(users);
  schema.item_spelling = spelling_of_ids(items);
  schema.label = infer_label(sample, file, columns);
  return schema;
}

ReadHints LogSchema::hints(const std::vector<std::string>& columns) const {
  ReadHints all = reading(file.hints(), columns);
  if (label) all.want({label->column});
  for (const std::optional<DataSchema>* features : {&user_features, &item_features}) {
    if (*features) all.want((*features)->hints().needed.value());
  }
  return all;
}

ReadHints first_hints(const TrainConfig::Columns& columns) {
  ReadHints hints = reading({}, columns.named());
  if (columns.label) hints.want({*columns.label});
  hints.needed->insert(hints.needed->end(), kLabelNames.begin(), kLabelNames.end());
  return hints;
}

bool has_column(const Source& data, const std::string& name) {
  return bare_schema(data.parts().front()).find(name) >= 0;
}

const DataSchema* features_in(const Source& data, const std::optional<DataSchema>& features) {
  if (!features) return nullptr;
  const auto is_there = [&](const Column& column) {
    return column.role != Role::ignored && has_column(data, column.name);
  };
  return std::ranges::any_of(features->columns, is_there) ? &*features : nullptr;
}

}  // namespace shardgrad::retrieval
