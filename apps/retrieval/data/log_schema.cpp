#include "shardgrad/apps/retrieval/data/log_schema.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/inference.h"
#include "shardgrad/io/schema/stored.h"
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
  if (columns.time_format) options.time_formats = {{"", *columns.time_format}};
  DataSchema schema = infer_schema(sample, options);
  for (const Column& column : schema.columns) {
    if (column.role == Role::vector)
      fail<InputError>("{}: column {} holds lists of fractions, which a tower cannot take", setting(given_by),
                       quote(column.name));
  }
  return schema;
}

TimeFormat infer_time_format(const RowSample& sample, const TrainConfig::Columns& columns) {
  const DataSchema file = bare_schema(sample.source().parts().front());
  const int time = file.find(columns.time.value_or(""));
  if (time < 0) return TimeFormat::count;
  TimeSurvey survey(file.columns[time].name, columns.time_format, /*is_named=*/true);
  for_each_sampled(sample, file, Labels::optional, [&](int c, const Cell& cell) {
    if (c == time) survey.add(cell);
  });
  return survey.format().value_or(TimeFormat::count);
}

ReadHints reading(ReadHints hints, const std::vector<std::string>& columns) {
  hints.needs_labels = false;
  hints.needed.emplace();
  hints.want(columns);
  hints.names.insert(hints.names.end(), columns.begin(), columns.end());
  return hints;
}

}  // namespace

LogSchema LogSchema::infer(const Source& log, const TrainConfig::Columns& columns) {
  if (!is_sparse(log.parts().front().format)) require_columns(log.parts().front());
  const RowSample sample(log);
  return {bare_schema(log.parts().front()),
          infer_features(sample, *columns.user_features, "user_features", columns),
          infer_features(sample, *columns.item_features, "item_features", columns),
          infer_time_format(sample, columns)};
}

ReadHints LogSchema::hints(const std::vector<std::string>& columns) const {
  ReadHints all = reading(file.hints(), columns);
  for (const std::optional<DataSchema>* features : {&user_features, &item_features}) {
    if (*features) all.want((*features)->hints().needed.value());
  }
  return all;
}

SHARDGRAD_STORED(LogSchema, file, user_features, item_features, time_format)

LogSchema LogSchema::of(const Record& record, const std::string& path) {
  record.require_kind(ModelKind::retrieval, path);
  return read_strictly<LogSchema>(record.model, path);
}

Document LogSchema::to_document() const { return *this; }

ReadHints first_hints(const TrainConfig::Columns& columns) {
  std::vector<std::string> all = {*columns.user, *columns.item};
  if (columns.time) all.push_back(*columns.time);
  for (const TrainConfig::Names* names : {&columns.user_features, &columns.item_features})
    all.insert(all.end(), (*names)->begin(), (*names)->end());
  return reading({}, all);
}

const DataSchema* features_in(const Source& data, const std::optional<DataSchema>& features) {
  if (!features) return nullptr;
  const DataSchema file = bare_schema(data.parts().front());
  const auto is_there = [&](const Column& column) {
    return column.role != Role::ignored && file.find(column.name) >= 0;
  };
  return std::ranges::any_of(features->columns, is_there) ? &*features : nullptr;
}

}  // namespace shardgrad::retrieval
