#pragma once

#include "shardgrad/apps/retrieval/data/log.h"
#include "shardgrad/apps/retrieval/model/known_log.h"

namespace shardgrad::retrieval {

/// Of an input that names users, on all ranks.
struct InputRows {
  Index with_items = 0, with_unknown_items = 0, without_user = 0;
  bool lacks_items = false;  ///< though it has several columns
};

/// The columns of a log that are read as in training: its label and weight, if it has them.
LogColumns taken_items_in(const Source& data, const LogSchema& schema, const TrainConfig::Columns& columns);

/// A collective that adds the columns of side tables to data whose `column` holds what was `key` in training,
/// and then calls it so. It leaves data alone that would still lack some of the features.
std::shared_ptr<const Source> with_joined(std::shared_ptr<const Source> data, const SideTables& joins,
                                          const std::optional<DataSchema>& features, const std::string& key,
                                          std::string& column, const Communicator& world);

/// Reads what a saved model is asked about. Every function is a collective, and gives this rank's share.
struct InputReader {
  const ModelCard& card;
  const TrainConfig& trained;
  const KnownLog& known;
  const RecommendConfig& config;
  SideTables joins;  ///< the model's, with the newer rows of `config`

  /// In the order of the data, each with what the model knows of it and then with its rows.
  std::vector<User> users(const Dataset& log, bool needs_seen, InputRows& rows) const;
  /// In the order of the data, or else all of the model's. Features in the data replace the model's.
  std::vector<Item> items(const Dataset& listed) const;
  /// Sorted by key, and with their rows alone. `is_log` says that a label and features count.
  std::vector<User> pairs(const Dataset& rows, bool is_log) const;
  bool names_users(const Dataset& rows) const;

 private:
  TrainConfig::Columns columns(const Source* data = nullptr) const;
  void require_joined(const std::string& key, const DataSchema* features) const;
  Dataset known_items() const;
  std::shared_ptr<const Source> open(const Dataset& rows) const;
};

}  // namespace shardgrad::retrieval
