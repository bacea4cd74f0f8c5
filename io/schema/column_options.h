#pragma once

#include <array>

#include "shardgrad/io/schema/shared_ids.h"

namespace shardgrad::detail {

/// A column of such a name is the label, unless a setting names another.
inline constexpr std::array<std::string_view, 5> kLabelNames = {"label", "click", "clicked", "target", "y"};
bool has_usual_label(const DataSchema& schema);
/// That column. Throws unless there is one.
std::string default_label(const DataSchema& schema);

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
  std::optional<std::string> time;    ///< the row's own; empty for none
  std::vector<std::pair<std::string, TimeFormat>> time_formats;  ///< an empty name stands for all times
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

/// What gave a column its role.
enum class RoleOrigin : std::uint8_t { none, flag, earlier_model, type };

/// Gives the schema the targets, roles, shares and cuts, as far as flags, types and written lists tell them.
/// Returns each column's origin.
std::vector<RoleOrigin> apply_options(const ColumnOptions& given, const RowSample& sample,
                                      DataSchema& schema);

}  // namespace shardgrad::detail
