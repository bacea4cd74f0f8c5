#pragma once

#include <map>
#include <set>

#include "shardgrad/apps/ctr/block.h"
#include "shardgrad/apps/ctr/network/statistic_tables.h"
#include "shardgrad/apps/ctr/schema.h"
#include "shardgrad/dist/lookup.h"
#include "shardgrad/dist/store.h"
#include "shardgrad/io/encode/examples.h"
#include "shardgrad/io/schema/schema.h"
#include "shardgrad/io/sources/source.h"
#include "shardgrad/io/sources/subset.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// The ids that one table is asked for in a block.
struct TableIds {
  Tensor singles;  ///< [examples, fields]
  Ragged bags;     ///< one for each example and list
  Tensor weights;  ///< of the bags' entries
};

/// Some fields that share a table. Their ids are worked out and declared before a block runs.
struct FieldGroup {
  AnyVariable table;
  std::vector<Field> singles, lists;

  Index size() const { return std::ssize(singles) + std::ssize(lists); }
  TableIds ids_of(const Examples& examples) const;
};

struct Pretrained {
  Index width = 0;
  bool frozen = false;
  std::optional<DynamicVariable> table;  ///< once a layer uses it
};

struct OwnWidth {
  Index dim = 0;
  bool is_used = false;
};

/// What initial values depend on. It is empty for a model that will be restored.
struct StartingData {
  /// Whose ids are counted while the model is built. A trainer gives none, and counts before its first step.
  const RowSample* rows = nullptr;
  RowChoice holdout;
  std::vector<double> base_outputs;  ///< by target
  /// Settles `statistics`, for a model that asks for them.
  std::function<void()> choose_statistics;
};

/// What a model's schema and embedding layers share: the data's meaning, and how tables are to be made.
struct Features {
  Features(DataSchema schema, const VariableStore& variables);

  std::optional<Field> find_field(std::string_view name) const;
  /// The same, but throws an error that starts with `context` and lists the fields.
  Field field(std::string_view name, std::string_view context) const;

  /// A text, and a field of a sparse line, stand for one value although they are lists.
  bool can_be_crossed(const Field& field) const;

  /// A collective: those of the store, without the keys of statistics.
  TableCounts table_counts() const;

  DataSchema data;
  Inputs inputs;
  std::unordered_map<std::string, int> columns_by_name;
  std::unordered_map<std::string, Field> fields_by_name;
  VariableStore store;
  Scope root = store;  ///< of the network that is being made
  StartingData start;
  Index dim = 16;
  bool dim_used = false;
  bool keeps_field_order = true;
  Index ndcg_at = 0;
  Index rows = 0;  ///< of each table, if they are sharded and not dynamic
  Index partitions = 1;
  std::vector<std::string> crosses;
  bool crosses_used = false;
  // Both by the field that owns the ids.
  std::map<std::string, Pretrained> pretrained;
  std::map<std::string, OwnWidth> widths;
  std::vector<double> task_weights;     ///< by target
  std::set<std::string> linear_tables;  ///< the variables whose rows end in a linear weight
  std::set<std::string> idle_tables;    ///< of layers over no field
  std::set<std::string> frozen;         ///< the variables that `freeze_variables` names
  std::vector<FieldGroup> groups;
  std::function<std::vector<std::string>()> statistic_names;  ///< only while the model is made
  std::vector<StatisticTables> statistics;
  std::vector<Variable> id_counts;  ///< the sketches of `IdCounts`
};

/// What a `Block` shows.
struct BlockData {
  const Features* features = nullptr;
  Examples examples;
  Random random;
  std::vector<TableIds> ids;           ///< for each of the features' groups
  std::vector<Tensor> statistic_keys;  ///< for each of their statistics
  std::vector<Tensor> filled_targets;  ///< with 0 for NaN
  std::vector<Tensor> taught;          ///< a teacher's outputs
  mutable bool has_asked_teacher = false;

  Index size() const { return examples.size; }
};

/// Local. Works out and declares the ids of the features' groups.
BlockData declared_block(const Features& features, Examples examples, Random random,
                         const Declaration& declaration);

/// Some of each example's bags, given as list numbers.
TableIds select_bags(const Examples& examples, const std::vector<int>& lists);

}  // namespace shardgrad::ctr::detail
