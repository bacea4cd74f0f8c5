#pragma once

#include "shardgrad/io/checkpoint.h"
#include "shardgrad/io/joins/joined_source.h"

namespace shardgrad::detail {

/// The tables that a model joins to its rows. Every rank holds them whole, and copies share them. All
/// functions that take a communicator or a store are collectives.
class SideTables {
 public:
  /// The pattern of the variables that hold them in a checkpoint.
  static constexpr const char* kVariables = "joins/*";

  /// None without a checkpoint.
  static SideTables load(const std::optional<Checkpoint>& checkpoint, const Communicator& world);
  /// Makes those variables, so that each checkpoint of the store holds the tables.
  void put_into(const VariableStore& store) const;

  /// For a new model of the `log`. Each takes the place of any table with its key. A column whose name is
  /// taken is called KEY.NAME.
  void add(const std::vector<Join>& joins, const Source& log, const Communicator& world);
  /// For a model that has the schema, and so has these tables: their rows take the place of those with the
  /// same keys.
  void update(const std::vector<Join>& joins, const ReadHints& schema, const Communicator& world);
  /// Empties the columns that the hints do not name as needed, so that a model keeps nothing else.
  void keep_needed(const ReadHints& schema);

  /// The rows with the tables' columns; see `JoinedSource`.
  std::shared_ptr<const Source> join(std::shared_ptr<const Source> rows, const DataSchema* schema,
                                     const Communicator& world, const PartRenaming& rename = {}) const;
  /// For people: the share of joined rows whose key each table lacks. Warns if that is most of them.
  std::vector<std::string> report_on(const Source& joined, const Communicator& world) const;

  SharedTables tables;
};

}  // namespace shardgrad::detail
