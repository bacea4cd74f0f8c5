#pragma once

#include "shardgrad/apps/retrieval/config/config.h"
#include "shardgrad/io/joins/side_tables.h"
#include "shardgrad/io/schema/schema.h"

namespace shardgrad::retrieval {

using namespace shardgrad::detail;

/// What a model keeps of how its log was written, and of how features become keys.
struct LogSchema {
  DataSchema file;  ///< only the names and the layout
  std::optional<DataSchema> user_features, item_features;
  TimeFormat time_format = TimeFormat::count;
  Spelling user_spelling = Spelling::exact, item_spelling = Spelling::exact;
  std::optional<TargetSpec> label;
  SideTables joins;  ///< stored as variables, and not in the record

  bool has_dates() const { return time_format != TimeFormat::count; }

  static LogSchema infer(const Source& log, const TrainConfig::Columns& columns);
  /// For more data, of which these columns, the label and the features are read.
  ReadHints hints(const std::vector<std::string>& columns) const;
};

/// For a log whose schema is to be inferred.
ReadHints first_hints(const TrainConfig::Columns& columns);

bool has_column(const Source& data, const std::string& name);

/// Those features if the data has any of their columns, and then it needs them all; else null.
const DataSchema* features_in(const Source& data, const std::optional<DataSchema>& features);

/// Makes features of the columns that the log has from a side table of users or items, unless some are named.
void take_joined_features(const Source& log, TrainConfig::Columns& columns);

}  // namespace shardgrad::retrieval
