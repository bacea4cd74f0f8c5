#pragma once

#include "shardgrad/io/schema/binding.h"

namespace shardgrad::detail {

/// A column, and the one whose ids it holds.
using Sharing = std::pair<std::string, std::string>;

/// Sets `Column::shares`, to the end of any chain. Throws for a circle, or for a column with two owners.
void apply_shares(const std::vector<Sharing>& shares, DataSchema& schema);

/// Sets `Column::lines_up_with` for shared lists that mostly have equal lengths, and warns if some rows do
/// not.
void line_up_lists(const RowSample& sample, DataSchema& schema);

/// Lists that share no ids yet, each with every single-valued column whose ids its tokens seem to be.
std::vector<Sharing> likely_shares(const RowSample& sample, const DataSchema& schema);

/// The columns to which a setting gives a role.
struct NamedRole {
  Role role;
  std::string_view setting;
  std::vector<std::string> columns;
};

/// What the user says about columns; the rest is inferred.
struct ColumnOptions {
  std::vector<TargetSpec> targets;    ///< the label first, if any; its column may be left empty
  std::optional<std::string> weight;  ///< empty for none
  std::vector<NamedRole> roles;
  std::vector<std::string> ignore;
  std::vector<std::pair<std::string, char>> lists;
  std::vector<Sharing> shares;
  std::vector<std::pair<std::string, Index>> keep_last;  ///< an empty name stands for all lists
  NumericEncoding encoding = NumericEncoding::both;
  /// The schema of the model that this one starts from. A column that no option names keeps its role there.
  const DataSchema* earlier = nullptr;
  bool task_is_given = false;
  bool takes_more_targets = false;  ///< whether the model could learn the earlier one's extra labels

  /// The columns that the options name.
  std::vector<std::string> named() const;
  /// How to open data whose schema is to be inferred.
  ReadHints hints() const;
};

/// Throws for delimited text that no separator cuts into columns.
void require_columns(const Part& part);
/// A schema with only the layout and, unless the format is sparse, the names of the columns.
DataSchema bare_schema(const Part& part);

/// Gives the same schema on every rank, and warns of columns that look useless.
DataSchema infer_schema(const RowSample& sample, const ColumnOptions& options);

/// Checks the labels as inference does, in training data that the schema was not inferred from.
void require_labels(const RowSample& sample, const DataSchema& schema);
/// Warns if evaluation data has one class, which mostly means that it spells its labels in another way.
void warn_of_one_class(const Source& data, const DataSchema& schema);
/// Warns of numbers such as 1.234 that may stand for 1234, in data that the schema was not inferred from.
void warn_of_doubtful_numbers(const RowSample& sample, const DataSchema& schema);

}  // namespace shardgrad::detail
